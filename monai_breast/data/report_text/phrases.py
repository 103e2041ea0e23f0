"""Concepts that a fixed phrase states, as patterns over the lexicon's terms."""

_NEAR = r"(?:(?!no |not |without |and |or |but |, )\S+ ){0,3}?"
_IS = r"(?:(?:is|are|:|not|no|muscle|major|shows|images|on|the) )*"


def _affected(part: str, change: str) -> str:
    """As in "skin thickening", "skin or nipple retraction", "skin thickening or retraction" or "thickened skin"."""
    other_part = rf"(?:(?:or|and) (?:skin|nipple|chest_wall|pectoralis) {_IS})?"
    change = rf"(?:(?:invasion|thickening|retraction) (?:or|and) )?{change}"
    return rf"{part} {_IS}{other_part}{change}|{change} (?:(?:of|into|the|overlying|adjacent) )*{part}"


def _signal(sequence: str, level: str) -> str:
    between = "SIGNAL|is|:|not|images|values?|mildly|markedly"
    return rf"(?:{sequence} (?:(?:{between}) )*{level}|{level} (?:(?:SIGNAL|on|in|the) )*{sequence})"


def _curve_type(numbers: str) -> str:
    return rf"type (?:{numbers}) (?:\S+ )?CURVE|CURVE (?:is |: )*type (?:{numbers})"


_DIFFUSION = (_affected("diffusion", "restricted"), "restricted on dwi", _signal("adc", "low"))
_BRIGHT_DUCTS = (f"linear {_NEAR}{_signal('t1', 'high')}", f"{_signal('t1', 'high')} {_NEAR}OTHER")
_ADENOPATHY = (
    "axillary (?:or|and) (?:\\S+ ){1,2}adenopathy",
    "(?<!mammary )(?<!supraclavicular )(?<!mediastinal )adenopathy",
    f"enlarged {_NEAR}axillary NODE",
    f"axillary NODE {_IS}enlarged",
    f"enlarged NODE {_NEAR}axillary",
)
PRESENT = {
    "signal.t2_hyperintensity": _signal("t2", "high"),
    "signal.restricted_diffusion": "|".join(_DIFFUSION),
    "enhancement.rim": "rim (?:MASS )?ENHANCEMENT|ENHANCEMENT (?:is |: |pattern )*rim",
    "enhancement.dark_internal_septations": "(?<!ENHANCEMENT )(?<!ENHANCEMENT internal )septations",
    "distribution.multiple_regions": "multiple regions",
    "pattern.clustered_ring": "clustered_ring",
    "non_enhancing.ductal_high_t1_signal": "|".join(_BRIGHT_DUCTS),
    "non_enhancing.cyst": "CYST",
    "non_enhancing.mass": f"nonenhancing {_NEAR}MASS(?:ES)?",
    "non_enhancing.architectural_distortion": "nonenhancing architectural distortion",
    "associated.architectural_distortion": "(?<!nonenhancing )architectural distortion",
    **{f"associated.nipple_{change}": _affected("nipple", change) for change in ("retraction", "invasion")},
    **{f"associated.skin_{change}": _affected("skin", change) for change in ("retraction", "thickening", "invasion")},
    "associated.inflammatory_cancer": "inflammatory (?:breast )?MASS",
    "associated.pectoralis_invasion": _affected("pectoralis", "invasion"),
    "associated.chest_wall_invasion": _affected("chest_wall", "invasion"),
    "associated.axillary_adenopathy": "|".join(_ADENOPATHY),
    "fat_containing.normal_lymph_node": "(?<!enlarged )intramammary NODE",
    "fat_containing.abnormal_lymph_node": "enlarged intramammary NODE",
    "fat_containing.fat_necrosis": "fat necrosis",
    "fat_containing.hamartoma": "hamartoma",
    "delayed.persistent": _curve_type("1|i"),
    "delayed.plateau": f"plateau|{_curve_type('2|ii')}",
    "delayed.washout": f"washout|{_curve_type('3|iii')}",
}
ABSENT = {
    "signal.t2_hyperintensity": _signal("t2", "low"),
    "signal.restricted_diffusion": f"unrestricted|{_signal('adc', 'high')}",
    "associated.axillary_adenopathy": f"axillary (?:NODE )?{_IS}normal|normal {_NEAR}axillary",
}
