// The controls. Text reaches the page only through textContent.
let corrections = [...state.corrections], saved = "";
const byId = (id) => document.getElementById(id);
const untouched = decide(corrections.map(() => -1));
const written = { narrative: byId("narrative").textContent, source: byId("narrative-source").textContent };
const signed = (value) => (value < -0.005 ? "−" : "+") + Math.abs(value).toFixed(2);
const snapshot = () => corrections + byId("comment").value;
const SOURCES = { corrected: "corrected", measured: "from the curve", unseen: "not seen: no sequence" };
const FULL_BAR = Math.max(2, ...untouched.findings.map((one) => Math.abs(one.contribution)));

function drawRow(row, findings) {
  const places = row.dataset.places.split(" ").map(Number), own = places.map((at) => findings[at]);
  const known = own.filter((one) => one.present !== null), source = (own.find((one) => one.source === "corrected") ?? own[0]).source;
  const predicted = own.some((one) => one.source === "predicted");
  row.classList.toggle("corrected", source === "corrected");
  row.querySelector(".source").textContent = SOURCES[source] ?? "";
  for (const button of row.querySelectorAll("button:not(.undo)")) {
    const one = findings[button.dataset.at];
    const confidence = one ? one.confidence : known.length === own.length ? 1 - sum(own.map((each) => each.confidence)) : null;
    button.setAttribute("aria-pressed", Boolean(one ? one.present : known.length && !own.some((each) => each.present)));
    button.querySelector("small").textContent = predicted && confidence !== null ? `${Math.round(100 * confidence)}%` : "";
  }
  const contribution = sum(own.map((one) => one.contribution)), width = 50 * Math.min(1, Math.abs(contribution) / FULL_BAR);
  const look = { left: `${contribution < 0 ? 50 - width : 50}%`, width: `${width}%`, background: `var(--${contribution < 0 ? "benign" : "malignant"})` };
  Object.assign(row.querySelector(".bar i").style, look);
  row.querySelector("output").textContent = contribution ? signed(contribution) : "";
}

function draw() {
  const now = decide(corrections), changed = `${corrections}` !== `${state.corrections}`;
  for (const row of document.querySelectorAll(".row[data-places]")) drawRow(row, now.findings);
  const fixes = state.phrases.flatMap((phrase, at) => {
    const implied = corrections[at] === 0 && state.groups[at].some((one) => corrections[one] === 1);
    return corrections[at] < 0 || implied ? [] : [(corrections[at] ? "" : "no ") + phrase];
  });
  const texts = {
    percent: `${now.percent.toFixed(1)}%`,
    was: `the model alone: ${untouched.percent.toFixed(1)}%`,
    category: now.band.category,
    call: now.call ? "malignant" : "benign",
    management: now.band.management,
    explanation: now.band.explanations[Number(now.call)],
    narrative: changed ? now.narrative : written.narrative,
    "narrative-source": changed ? "template" : written.source,
    confidences: state.phrases.flatMap((phrase, at) => {
      const { present, source, confidence } = now.findings[at];
      return present && source === "predicted" ? [`${phrase} ${Math.round(100 * confidence)}%`] : [];
    }).join(", ").replace(/^./, "Confidence: $&"),
    corrected: fixes.length ? `Corrected by the reader: ${listed(fixes, "and")}.` : "",
    said: byId("comment").value && `Comment: ${byId("comment").value}`,
    base: signed(now.base),
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  byId("call").className = texts.call;
  byId("was").hidden = !fixes.length;
}

function save() {
  // As in the product's other tables, an apostrophe keeps a spreadsheet from running a cell.
  const cell = (text) => `"${(/^[=+\-@\t\r']/.test(text) ? "'" : "") + text.replaceAll('"', '""')}"`;
  const stated = state.concepts.flatMap((concept, at) => (corrections[at] < 0 ? [] : [[concept, corrections[at] ? "present" : "absent"]]));
  const time = new Date().toISOString();
  const rows = (stated.length ? stated : [[state.concepts[0], ""]]).map((pair) => [state.case_id, ...pair, time, byId("comment").value]);
  const table = ["case_id,concept,state,saved,comment", ...rows.map((row) => row.map(cell).join(","))].join("\r\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([`\ufeff${table}\r\n`], { type: "text/csv" }));
  link.download = `corrections_${state.case_id.replace(/[^\w-]+/g, "_").slice(-60)}.csv`;
  link.click();
  saved = snapshot();
}

byId("concepts").addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  const chosen = Number(button.dataset.state);
  for (const at of button.closest(".row").dataset.places.split(" ")) corrections[at] = chosen === 1 ? Number(at === button.dataset.at) : chosen;
  draw();
});
byId("reset").addEventListener("click", () => { corrections = corrections.map(() => -1); draw(); });
byId("comment").addEventListener("input", draw);
byId("save").addEventListener("click", save);
byId("print").addEventListener("click", () => window.print());
window.addEventListener("beforeunload", (event) => { if (snapshot() !== saved) event.preventDefault(); });
saved = snapshot();
draw();
