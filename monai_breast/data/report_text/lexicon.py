"""The words of breast MRI reports. Synonyms are first reduced to one term, and the rules speak of those terms."""

_SYNONYMS = {
    # What an adjective can describe.
    "MASS": "mass, lesion, nodule, tumour, tumor, focus, lump, neoplasm, carcinoma, cancer, fibroadenoma",
    "MASSES": "masses, lesions, nodules, tumours, tumors, foci, satellite, satellites",
    "NONMASS": "non mass, nonmass, nme, nmle, non mass like, non masslike",
    "BACKGROUND": "background, bpe, parenchyma, parenchymal, fibroglandular, glandular, dense, fat suppression",
    "NODE": "node, nodes, lymph node, lymph nodes",
    "MARGIN": "margin, margins, border, borders, edge, edges, outline, outlines, marginated",
    "CONTOUR": "contour, contours",
    "SHAPE": "shape, shaped, morphology",
    "ENHANCEMENT": "enhancement, enhancing, enhances, enhanced, enhance, uptake",
    "CURVE": "curve, curves, kinetic, kinetics, tic",
    "INITIAL": "initial, early, wash in, washin, upslope, rise",
    "DELAYED": "delayed, late",
    "CYST": "cyst, cysts",
    "SIGNAL": "signal, intensity",
    "OTHER": "duct, ducts, implant, implants, scar, wall, seroma, oedema, edema, calcifications, vessel",
    # Adjectives.
    "oval": "oval, ovoid, elliptical, ellipsoid",
    "round": "round, rounded, spherical",
    "lobular": "lobular, lobulated, lobulation, lobulations, macrolobulated",
    "irregular": "irregular, irregularly, irreg",
    "circumscribed": "circumscribed, well circumscribed, well defined, sharply defined, well demarcated, "
    "well marginated",
    "smooth": "smooth, smoothly, sharp, regular",
    "indistinct": "indistinct, uneven, ill defined, illdefined, poorly defined, poorly circumscribed, blurred",
    "spiculated": "spiculated, speculated, spiculation, spiculations, spicules, spiculate, stellate",
    "homogeneous": "homogeneous, homogenous, homogeneously, homogenously, uniform, uniformly",
    "heterogeneous": "heterogeneous, heterogenous, heterogeneously, heterogenously, inhomogeneous, inhomogenous, "
    "inhomogeneously, non uniform, nonuniform, non homogeneous, non homogenous",
    "rim": "rim, rim like, ring, peripheral, peripherally",
    "septations": "septations, septation, septa, septae, non enhancing septations, non enhancing internal septations, "
    "nonenhancing septations, nonenhancing internal septations, non enhancing septa",
    "clustered_ring": "clustered ring, clustered rings",
    "clumped": "clumped, cobblestone, clustered",
    "linear": "linear, ductal",
    "fast": "fast, rapid, rapidly, brisk",
    "medium": "medium, moderate, intermediate",
    "slow": "slow, slowly",
    "washout": "washout, wash out, washes out, washing out",
    "plateau": "plateau, plateaus, plateauing",
    "persistent": "persistent, progressive, persistently, progressively",
    "high": "high, bright, increased, elevated, hyperintense, hyperintensity, hyper intense",
    "low": "low, dark, decreased, reduced, hypointense, hypointensity, hypo intense, isointense, iso intense",
    "t2": "t2, t2w, t2wi, t2 weighted, stir",
    "t1": "t1, t1w, t1wi, t1 weighted",
    "restricted": "restricted, restriction, restricts, restricting, impeded",
    "unrestricted": "unrestricted, facilitated",
    "nonenhancing": "nonenhancing, non enhancing, unenhanced",
    "not circumscribed": "noncircumscribed, uncircumscribed",
    "retraction": "retraction, retracted, inversion, inverted, dimpling, tethering",
    "thickening": "thickening, thickened",
    "invasion": "invasion, invades, invading, invaded, infiltration, infiltrates, infiltrating, infiltrated, "
    "involvement, involves, involving",
    "chest_wall": "chest wall",
    "pectoralis": "pectoralis, pectoral, pec",
    "axillary": "axillary, axilla, axillae",
    "adenopathy": "adenopathy, lymphadenopathy",
    "enlarged": "enlarged, abnormal, suspicious, pathological, pathologic, metastatic",
    "normal": "normal, unremarkable, intact",
    "intramammary NODE": "imln, imlns",
    "hamartoma": "hamartoma, fibroadenolipoma",
    "not": "isn t, aren t, doesn t, don t",
    "negative": "neg, nil",
}
TERMS = {tuple(phrase.split()): term for term, phrases in _SYNONYMS.items() for phrase in phrases.split(", ")}
TERMS |= {("(-)",): ": no", ("[ ]",): "non", ("[]",): "non", ("\N{BALLOT BOX}",): "non"}  # as forms deny
# Right as they are, though near to a term; and words of the rules that are worth correcting to.
PLAIN_WORDS = (
    "nipple diffusion architectural distortion segmental regional diffuse internal necrosis inflammatory intramammary "
    "multiple distribution without absent negative around marginal marginally massive region segment regions medial "
    "lobule lobules routine nodular spiral related reaction regularly initially delays persists entrance infiltrate"
)

LESIONS = {"MASS", "MASSES", "NONMASS"}
SUBJECTS = LESIONS | {"BACKGROUND", "NODE", "CYST", "OTHER"}
NOUNS = SUBJECTS | {
    "MARGIN",
    "CONTOUR",
    "SHAPE",
    "ENHANCEMENT",
    "CURVE",
    "INITIAL",
    "DELAYED",
    "SIGNAL",
    "distribution",
}
NOUNS |= {"rim", "washout", "septations", "skin", "thickening", "t2", "nipple"}

# By adjective: the nouns that it must describe, with the concept that it then states. `MASS` includes `MASSES`.
ADJECTIVES = {
    **{name: dict.fromkeys(("MASS", "SHAPE", "CONTOUR"), f"shape.{name}") for name in ("oval", "round", "lobular")},
    "irregular": dict.fromkeys(("MASS", "SHAPE"), "shape.irregular")
    | dict.fromkeys(("MARGIN", "CONTOUR"), "margin.irregular"),
    "circumscribed": dict.fromkeys(("MASS", "SHAPE", "MARGIN", "CONTOUR"), "margin.circumscribed"),
    "smooth": dict.fromkeys(("MASS", "MARGIN", "CONTOUR"), "margin.circumscribed"),
    "indistinct": dict.fromkeys(("MASS", "MARGIN", "CONTOUR"), "margin.irregular"),
    "spiculated": dict.fromkeys(("MASS", "SHAPE", "MARGIN", "CONTOUR"), "margin.spiculated"),
    **{
        name: dict.fromkeys(("MASS", "ENHANCEMENT"), f"enhancement.{name}") | {"NONMASS": f"pattern.{name}"}
        for name in ("homogeneous", "heterogeneous")
    },
    **{name: dict.fromkeys(("NONMASS", "distribution"), f"distribution.{name}") for name in ("focal", "diffuse")},
    **{
        name: dict.fromkeys(("NONMASS", "distribution", "ENHANCEMENT"), f"distribution.{name}")
        for name in ("linear", "segmental", "regional")
    },
    "clumped": dict.fromkeys(("NONMASS", "ENHANCEMENT"), "pattern.clumped"),
    **{name: dict.fromkeys(("INITIAL", "ENHANCEMENT"), f"initial.{name}") for name in ("fast", "slow")},
    "medium": {"INITIAL": "initial.medium"},
    "persistent": dict.fromkeys(("CURVE", "DELAYED", "ENHANCEMENT", "INITIAL"), "delayed.persistent"),
}

# A report that says both of one mass means the first.
MORE_SPECIFIC = (
    ("margin.spiculated", "margin.irregular"),
    ("enhancement.rim", "enhancement.heterogeneous"),
    ("enhancement.dark_internal_septations", "enhancement.heterogeneous"),
    ("enhancement.dark_internal_septations", "enhancement.homogeneous"),
)

DIAGNOSES = (
    r"\b(?:bi-?rads\W*(?:category\W*)?\w*|biopsy.proven|invasive(?: (?:ductal|lobular))?|in situ|[dl]cis|i[dl]c"
    r"|\w*carcinoma\w*|(?<!inflammatory )cancers?|\w*adenom\w+|papillom\w+|phyllodes|adenosis|malignan\w+|benign"
    r"|grade \w+)\b"
)
