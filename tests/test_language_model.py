import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_breast.cli import main
from monai_breast.data.report_text.narrative import compose, discrepancy
from tests.studies import edited, load
from tests.test_report_text import BANK

STATES = {"shape.irregular": True, "shape.oval": False, "margin.spiculated": True, "signal.t2_hyperintensity": False}
FAITHFUL = (
    "In the left breast there is an irregular mass with spiculated margins, measuring 21 x 14 x 9 mm. It shows no T2 "
    "hyperintensity. The estimated probability of malignancy is 87.5%, which corresponds to BI-RADS 4C."
)


def report(states):
    descriptors = [{"concept": concept, "present": states.get(concept)} for concept in BANK.concepts]
    return {"side": "left", "size_mm": [21, 14, 9], "percent": 87.5, "category": "4C", "descriptors": descriptors}


@pytest.fixture
def endpoint():
    """A server on loopback that keeps each request, and replies with `answer` of its last message."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, dict(self.headers), body))
            message = {"role": "assistant", "content": json.dumps(server.answer(body["messages"][-1]["content"]))}
            self.send_response(server.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}).encode()
            )

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.status = [], 200
    server.options = ["--llm-url", f"http://127.0.0.1:{server.server_port}/v1", "--llm-model", "mock"]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_faithful_narrative_is_accepted():
    assert discrepancy(FAITHFUL, report(STATES), BANK) == ""


@given(
    st.tuples(
        *(st.sampled_from([c for c in BANK.concepts if c.startswith(g)]) for g in (*BANK.exclusive, "associated"))
    ),
    st.booleans(),
    st.booleans(),
)
def test_the_template_passes_its_own_check(present, bright, restricted):
    states = dict.fromkeys(present, True) | {
        "signal.t2_hyperintensity": bright,
        "signal.restricted_diffusion": restricted,
    }
    assert discrepancy(compose(report(states), BANK), report(states), BANK) == ""


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("irregular", "oval", "descriptors"),
        (" with spiculated margins", "", "descriptors"),
        ("shows no", "shows", "descriptors"),
        ("87.5%", "78.5%", "numbers"),
        ("21 x 14", "21 x 41", "numbers"),
        ("4C", "4B", "category"),
        ("left", "right", "side"),
        ("mm", "cm", "says more"),
        ("4C.", "4C. Skin invasion is possible.", "says more"),
        ("4C.", "4C. No biopsy is needed.", "says more"),
        ("corresponds to", "is not", "says more"),
        ("4C.", "4C. No evidence of malignancy.", "denies"),
        ("4C.", "4C. There is no lesion in the left breast.", "denies"),
    ],
)
def test_a_narrative_that_differs_is_rejected(old, new, fault):
    assert fault in discrepancy(FAITHFUL.replace(old, new), report(STATES), BANK)


def test_extraction_sends_only_the_findings_and_trusts_only_quoted_words(endpoint, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "another-services-key")
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.options[1])
    text = "Name: Mei Low, MRN 3331 DOB: 2/3/1957 Accession: A1234567 and more\n"
    text += "Ovoid mass, likely fibroadenoma, BI-RADS 3\nSigned by Dr Bright.\nPathology: carcinoma."
    (tmp_path / "r.txt").write_text(text)
    assert main(["concepts", str(tmp_path / "r.txt")]) == 0
    assert (endpoint.requests, json.loads(capsys.readouterr().out)) == ([], {"shape.oval": True})

    items = [
        {"words": "ovoid", "concept": "shape.oval", "present": True},
        {"words": "rim", "concept": "enhancement.rim", "present": True},
    ]
    endpoint.answer = lambda _: {"concepts": items, "several_lesions": False}
    assert main(["concepts", str(tmp_path / "r.txt"), *endpoint.options]) == 0
    assert json.loads(capsys.readouterr().out) == {"shape.oval": True}
    ((path, headers, body),) = endpoint.requests
    assert (path, body["response_format"]["json_schema"]["strict"]) == ("/v1/chat/completions", True)
    assert body["messages"][-1]["content"] == "Ovoid mass, likely ," and "another" not in str(headers)

    items[0]["concept"] = "shape.round"
    assert main(["concepts", str(tmp_path / "r.txt"), *endpoint.options]) == 0
    assert "do not confirm" in capsys.readouterr().err
    endpoint.answer = lambda _: "nonsense"
    assert main(["concepts", str(tmp_path / "r.txt"), *endpoint.options]) == 0
    assert "no usable answer" in capsys.readouterr().err
    endpoint.status = 307
    assert main(["concepts", str(tmp_path / "r.txt"), *endpoint.options]) == 1
    assert "status 307" in capsys.readouterr().err and {one[0] for one in endpoint.requests} == {path}


def test_a_report_takes_the_models_narrative_only_if_it_agrees(endpoint, cbm_model, cbm_manifest, tmp_path, capsys):
    two = edited(cbm_manifest, "two.csv", lambda table: table.drop(index=table.index[2:], inplace=True))
    changes = iter([("Probability of", "The probability of"), ("%", "0%")])
    endpoint.answer = lambda template: {"narrative": template.replace(*next(changes))}
    assert main(["predict", str(cbm_model), str(two), "-o", str(tmp_path), *endpoint.options]) == 0
    first, second = map(load, sorted(tmp_path.glob("cases/*.json")))
    assert "The probability" in first["narrative"] and first["narrative_source"].startswith("language model")
    assert second["narrative"] == compose(second, BANK) and "its numbers differ" in second["narrative_source"]
    assert "synthetic-0" not in str(endpoint.requests) and "1 narratives were rejected" in capsys.readouterr().out
    endpoint.status, endpoint.answer = 404, str
    assert main(["predict", str(cbm_model), str(two), "-o", str(tmp_path), *endpoint.options]) == 0
    assert len(endpoint.requests) == 3 and "status 404" in load(max(tmp_path.glob("cases/*.json")))["narrative_source"]
