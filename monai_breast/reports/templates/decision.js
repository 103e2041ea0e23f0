// The model from its concepts onwards, as the predictor computes it. States are 1, 0, or -1 for unknown.
const state = JSON.parse(document.getElementById("state").textContent);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => sum(values) / values.length;
const expit = (x) => 1 / (1 + Math.exp(-x));
const logit = (p) => Math.log(p / (1 - p));
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const listed = (items, word) => (items.length > 1 ? `${items.slice(0, -1).join(", ")} ${word} ` : "") + items.at(-1);

function readMember(member, corrections) {
  const decisive = (at) => corrections[at] === 1 || (corrections[at] === 0 && member.measured[at] === 1);
  const states = state.groups.map((group, at) => (group.some(decisive) || corrections[at] >= 0 ? corrections : member.measured)[at]);
  const odds = member.logits.map((value, at) => (states[at] === 0 ? 0 : Math.exp(clamp(value, -30, 30))));
  const concepts = state.groups.map((group, at) => (states[at] === 1 ? 1 : odds[at] / (1 + sum(group.map((one) => odds[one])))));
  const parts = concepts.map((p, at) => p * member.weights[at]);
  const start = expit(member.bias), end = expit(member.bias + sum(parts));
  return { states, concepts, parts, start, end, slope: Math.abs(sum(parts)) > 1e-6 ? (end - start) / sum(parts) : start * (1 - start) };
}

function decide(corrections) {
  const members = state.members.map((member) => readMember(member, corrections));
  const over = (value) => mean(members.map(value));
  const start = over((one) => one.start), end = over((one) => one.end), total = logit(clamp(end, 1e-7, 1 - 1e-7));
  const back = Math.abs(end - start) > 1e-12 ? (total - logit(start)) / (end - start) : 1 / (start * (1 - start));
  const { slope, intercept } = state.calibration;
  const confidence = state.concepts.map((_, at) => over((one) => one.concepts[at]));
  const findings = state.groups.map((group, at) => {
    const best = group.reduce((a, b) => (confidence[b] > confidence[a] ? b : a));
    const source = corrections[at] >= 0 ? "corrected" : members.every((one) => one.states[at] >= 0) ? "measured" : state.sources[at];
    const known = source !== "untrained" && source !== "unseen";
    return {
      source,
      present: known ? best === at && confidence[at] > 1 - sum(group.map((one) => confidence[one])) : null,
      confidence: known ? confidence[at] : null,
      contribution: slope * back * over((one) => one.slope * one.parts[at]),
    };
  });
  const probability = expit(slope * total + intercept), call = probability >= state.threshold;
  const percent = clamp(Math.floor(probability * 1000 + 0.5), 1, 999) / 10;
  const band = state.bands.find((one) => percent <= one.up_to_percent);
  const present = state.phrases.filter((_, at) => findings[at].present);
  const absent = state.phrases.filter((_, at) => findings[at].present === false && !state.exclusive[at]);
  const narrative = state.opening + (present.length ? ` with ${listed(present, "and")}.` : ".")
    + (absent.length ? ` No ${listed(absent, "or")}.` : "")
    + ` Probability of malignancy ${percent.toFixed(1)}%. BI-RADS category ${band.category}.`;
  return { findings, base: slope * logit(start) + intercept, probability, percent, call, band, narrative };
}
