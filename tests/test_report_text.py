import json
import re
import zlib

import openpyxl
import pandas as pd
import pytest

from monai_breast.bundle_paths import bundle_path
from monai_breast.cli import main
from monai_breast.data.concepts import ConceptBank, concept_phrase, read_bank
from monai_breast.data.findings import with_findings
from monai_breast.data.report_text.extraction import SEVERAL, extract
from monai_breast.transforms.concept_labels import LabelConceptsd

BANK = ConceptBank(**read_bank(bundle_path("cbm") / "configs/concepts.csv"))


def found(text):
    """Present concepts by their ids, and absent ones with a minus."""
    return {"-" * (not present) + concept for concept, present in extract(text, BANK).findings.items()}


@pytest.mark.parametrize("change", [str, str.upper, str.lower])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A 1.8 cm irregular mass with spiculated margins.", "shape.irregular margin.spiculated"),
        ("Oval mass with an irregular margin", "shape.oval margin.irregular"),
        ("Irregular, spiculated, rim-enhancing mass", "shape.irregular margin.spiculated enhancement.rim"),
        ("Mass of irregular shape and margins", "shape.irregular margin.irregular"),
        ("The mass is round and its margins are irregular and spiculated.", "shape.round margin.spiculated"),
        ("The mass is irregular in shape. It enhances heterogeneously.", "shape.irregular enhancement.heterogeneous"),
        (
            "The lesion is oval, circumscribed and homogeneously enhancing.",
            "shape.oval margin.circumscribed enhancement.homogeneous",
        ),
        ("The margin is irregular, enhancement is homogeneous", "margin.irregular enhancement.homogeneous"),
        (
            "Well-defined lobulated nodule with non-enhancing septations",
            "margin.circumscribed shape.lobular enhancement.dark_internal_septations",
        ),
        (
            "Shape: ovoid\nMargin: ill-defined\nSkin thickening: no\nWashout: yes",
            "shape.oval margin.irregular -associated.skin_thickening delayed.washout",
        ),
        (
            "Hetrogenously enahncing irregualr mass, speculated margin",
            "enhancement.heterogeneous shape.irregular margin.spiculated",
        ),
        ("Mass with irregular rim enhancement", "enhancement.rim"),
        (
            "No skin thickening, nipple retraction or axillary lymphadenopathy.",
            "-associated.skin_thickening -associated.nipple_retraction -associated.axillary_adenopathy",
        ),
        ("There is no\nskin or nipple retraction", "-associated.skin_retraction -associated.nipple_retraction"),
        (
            "No invasion of the pectoralis muscle, but the skin is thickened.",
            "-associated.pectoralis_invasion associated.skin_thickening",
        ),
        ("The margin is not spiculated but smooth", "-margin.spiculated margin.circumscribed"),
        (
            "Non-circumscribed mass without rim enhancement or washout",
            "-margin.circumscribed -enhancement.rim -delayed.washout",
        ),
        ("Mass without restricted diffusion, spiculated margin", "-signal.restricted_diffusion margin.spiculated"),
        ("Rim enhancement is not seen. Diffusion is not restricted.", "-enhancement.rim -signal.restricted_diffusion"),
        ("No significant change in the oval mass. No washout in the oval mass.", "shape.oval -delayed.washout"),
        ("Possible skin invasion. Chest wall invasion cannot be excluded.", ""),
        (
            "The mass is hyperintense on T2 and has low ADC values.",
            "signal.t2_hyperintensity signal.restricted_diffusion",
        ),
        ("T2-hypointense round mass", "-signal.t2_hyperintensity shape.round"),
        ("Rapid initial enhancement followed by wash-out.", "initial.fast delayed.washout"),
        ("Slow uptake with a persistent curve", "initial.slow delayed.persistent"),
        ("Initial phase: medium. Delayed phase: persistent.", "initial.medium delayed.persistent"),
        ("Kinetics: type II curve. Rapid washout is absent.", "delayed.plateau -delayed.washout"),
        ("Heterogeneous fibroglandular tissue with moderate, diffuse background enhancement.", ""),
        ("Background parenchymal enhancement is heterogeneous. The ground glass around it is persistent.", ""),
        ("Segmental heterogeneous non-mass enhancement", "distribution.segmental pattern.heterogeneous"),
        (
            "Round, circumscribed T2 bright cyst. Oval axillary nodes are normal.",
            "non_enhancing.cyst -associated.axillary_adenopathy",
        ),
        ("Known invasive lobular carcinoma.", ""),
        ("History: irregular mass on ultrasound.\nFindings: oval mass.", "shape.oval"),
        (
            "Oval mass.\nPATHOLOGY\nStellate tumour.\n\nSkin invasion and fat necrosis.\nImpression: smooth margin",
            "shape.oval",
        ),
        ("Round mass; biopsy showed fat necrosis. Margins are irregular on the slides.", "shape.round"),
        ("Margin: Not circumscribed - irregular", "-margin.circumscribed margin.irregular"),
        (
            "Skin thickening, cysts and adenopathy are absent.",
            "-associated.skin_thickening -non_enhancing.cyst -associated.axillary_adenopathy",
        ),
        (
            "No evidence of washout, hamartoma and rim enhancement.",
            "-delayed.washout -fat_containing.hamartoma -enhancement.rim",
        ),
        ("Skin invasion: nil\nChest wall invasion: N/A\nNeg for washout", "-associated.skin_invasion -delayed.washout"),
        (
            "Shape: [ ] oval [x] round\nCyst (-), hamartoma (+)",
            "-shape.oval shape.round -non_enhancing.cyst fat_containing.hamartoma",
        ),
        ("Oval mass, previously with washout. Restricted diffusion cannot be assessed.", "shape.oval"),
        ("The liver has a cyst. Return if skin thickening develops.", ""),
        ("There is an oval mass. No associated\nskin thickening.", "shape.oval -associated.skin_thickening"),
        ("Clinical details: round lump.\nReport:\nOval mass.", "shape.oval"),
        ("History: round lump.\nThe mass with a biopsy clip shows washout.", "delayed.washout"),
        ("Pathology: round tumour.\nFindings: Oval mass.", "shape.oval"),
        ("Findings: Oval mass.\nAddendum: IDC.\nThere was skin invasion.", "shape.oval"),
        ("Findings: Oval mass.\nPathology report\nFindings: Carcinoma with skin invasion.", "shape.oval"),
        ("Biopsy recommended.\nThe mass is oval.", "shape.oval"),
    ],
)
def test_a_report_gives_what_it_states_and_nothing_else(text, expected, change):
    assert found(change(text)) == set(expected.split())


@pytest.mark.parametrize("concept", BANK.concepts)
def test_each_concept_is_found_in_its_own_phrase(concept):
    assert found(f"There is a lesion with {concept_phrase(concept)}.") == {concept}
    assert found(f"No {concept_phrase(concept)}.") == {f"-{concept}"}


@pytest.mark.parametrize(
    ("text", "several"),
    [
        ("Two irregular masses", True),
        ("A mass at 2:00 with washout. A mass at 9:00 is T2 bright.", True),
        ("Scattered foci are consistent with background.\nMasses: left, 13 mm, round.", False),
        ("An oval mass. A second, smaller enhancing nodule lies behind it.", True),
        ("Right breast: oval mass.\nLeft breast: spiculated mass.", True),
        ("A mass at 2 o'clock. A mass at 9 o'clock.", True),
        ("Irregular mass and segmental non-mass enhancement", True),
        ("Left breast: oval mass 2 cm. No other masses.\nRight breast: no mass or non-mass enhancement.", False),
        ("There is an oval mass in the left breast. The mass washes out.\nImpression: a suspicious left mass.", False),
    ],
)
def test_a_report_of_several_lesions_is_flagged(text, several):
    assert (SEVERAL in extract(text, BANK).flag) == several


def test_contradictions_are_flagged_and_left_unmentioned():
    result = extract("Oval mass with a smooth margin. The mass is irregular.", BANK)
    assert (result.findings, result.flag) == ({"margin.circumscribed": True}, "contradicts itself on shape")


def test_a_mention_has_its_words_and_a_users_concept_has_hers():
    bank = ConceptBank(["margin.spiculated", "edge.halo", "edge.hook_sign"], [], words={"edge.halo": ["bright halo"]})
    mentions = extract("Mass with  Speculated margins. No bright halo, but a hook sign.", bank).mentions
    assert [(one.present, one.words) for one in mentions] == [
        (True, "Speculated margins"),
        (False, "No bright halo"),
        (True, "hook sign"),
    ]


def test_the_command_prints_json_and_warns_apart(tmp_path, capsys):
    (tmp_path / "r.txt").write_text("Two masses with spiculated margins. No washout.", encoding="utf-16")
    assert main(["concepts", str(tmp_path / "r.txt")]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out) == {"margin.spiculated": True, "delayed.washout": False} and SEVERAL in err


# Whether a text states a label, by rules that share nothing with the extractor: label pattern, then text pattern.
_CDD = {
    "shape.oval": ("oval", "oval"),
    "shape.round": ("round", r"\bround"),
    "shape.lobular": ("lobul", "lobul"),
    "shape.irregular": ("irreg", r"irreg\w+\b(?! +(margin|rim|outline))"),
    "margin.circumscribed": ("circ", "circum|well.defined"),
    "margin.irregular": ("irreg|indis|ill", r"(irreg\w+|indistinct|ill.defined) +(margin|outline)"),
    "margin.spiculated": ("sp[ei]cul", "sp[ei]cul"),
    "enhancement.homogeneous": ("homo", "homo"),
    "enhancement.heterogeneous": ("het", "het"),
    "enhancement.rim": ("rim", r"\brim"),
    "enhancement.dark_internal_septations": ("sept", "sept"),
}
_COLUMNS = {"shape": "Mass shape", "margin": "Mass margin", "enhancement": "Mass density/enhancement pattern"}


def cdd_counts(real_data, half):
    """For each distinct text of one half, and its commonest labels: found, labelled and stated, by concept."""
    workbook = real_data / "cem/cdd_cesm/annotations/Radiology-manual-annotations.xlsx"
    rows = pd.read_excel(workbook, "mass enhancement_description", dtype=str).fillna("")
    rows = rows.map(lambda cell: " ".join(cell.lower().split()))
    counts = []
    for text, own in rows.groupby("Findings"):
        for concept, (label, words) in _CDD.items() if zlib.crc32(text.encode()) % 2 == half else ():
            labelled = bool(re.search(label, own[_COLUMNS[concept.split(".")[0]]].mode()[0]))
            counts.append((text, concept, concept in found(text), labelled, labelled and bool(re.search(words, text))))
    return pd.DataFrame(counts, columns=["text", "concept", "found", "labelled", "stated"])


def test_real_findings_that_the_rules_were_not_developed_on(real_data):
    counts = cdd_counts(real_data, half=1)
    assert counts["text"].nunique() == 59
    assert counts[counts["found"]]["labelled"].mean() >= 0.95
    assert counts[counts["stated"]]["found"].mean() >= 0.95


@pytest.mark.parametrize("name", ["concepts.xlsx", "concepts.csv"])
def test_the_sheet_gives_training_the_phantoms_concepts(cbm_manifest, lesions, name, tmp_path):
    assert main(["concepts", str(cbm_manifest), "-o", str(tmp_path / name)]) == 0
    assert main(["concepts", str(cbm_manifest), "-o", str(tmp_path / name)]) == 1  # someone may have corrected it
    negatives = {"associated.skin_thickening": False, "associated.nipple_retraction": False}
    for read in with_findings(list(lesions.values()), "concepts", tmp_path / name):
        assert read["concepts"] == lesions[read["case_id"]]["concepts"] | negatives


def test_a_flagged_report_labels_nothing_until_it_is_checked(tmp_path):
    (tmp_path / "r.txt").write_text("Two oval masses.")
    (tmp_path / "m.csv").write_text("case_id,report\n=a,r.txt\n007,Round mass. Pathology: irregular margins.\n")
    assert main(["concepts", str(tmp_path / "m.csv"), "-o", str(tmp_path / "c.xlsx")]) == 0
    cases = [{"case_id": "=a"}, {"case_id": "007"}]
    assert [one["concepts"] for one in with_findings(cases, "concepts", tmp_path / "c.xlsx")] == [
        {},
        {"shape.round": True},
    ]
    book = openpyxl.load_workbook(tmp_path / "c.xlsx")
    assert [cell.value for cell in book.active[5]][:5] == ["=a", "shape.oval", "present", "oval masses", SEVERAL]
    assert book.active["A5"].data_type == "s"
    book.active["E5"] = None
    book.save(tmp_path / "checked.xlsx")
    assert with_findings(cases, "concepts", tmp_path / "checked.xlsx")[0]["concepts"] == {"shape.oval": True}
    label = LabelConceptsd(vars(BANK))
    assert set(label({"report": str(tmp_path / "r.txt")})["concept_labels"]) == {-1}
    assert label({"report": {"text": "One oval mass"}})["concept_labels"] == BANK.encode({"shape.oval": True})


def test_a_report_that_two_lesions_share_or_that_states_nothing_is_flagged(tmp_path):
    (tmp_path / "m.csv").write_text("patient_id,report\np,Oval mass\np,Oval mass\nq,Oval mass\nr,See above\n")
    assert main(["concepts", str(tmp_path / "m.csv"), "-o", str(tmp_path / "c.csv")]) == 0
    assert pd.read_csv(tmp_path / "c.csv")["flag"].fillna("").tolist() == [SEVERAL, SEVERAL, "", "states no concept"]
    (kept,) = with_findings([{"case_id": "r", "concepts": {"shape.round": True}}], "concepts", tmp_path / "c.csv")
    assert (kept["concepts"], kept["image_flagged"]) == ({"shape.round": True}, True)
