"""Generated free-text reports of MRI lesions."""

import numpy as np

_WORDS = {
    "shape.oval": ("oval", "ovoid"),
    "shape.round": ("round", "rounded"),
    "shape.lobular": ("lobular", "lobulated"),
    "shape.irregular": ("irregular", "irregularly shaped"),
    "margin.circumscribed": ("circumscribed margins", "a smooth margin", "well-defined borders"),
    "margin.irregular": ("irregular margins", "an uneven margin", "ill-defined borders"),
    "margin.spiculated": ("spiculated margins", "a speculated margin"),
    "enhancement.homogeneous": ("It enhances homogeneously", "Internal enhancement is homogenous"),
    "enhancement.heterogeneous": ("It shows heterogeneous enhancement", "Enhancement is inhomogeneous"),
    "enhancement.rim": ("There is rim enhancement", "It shows ring enhancement"),
    "enhancement.dark_internal_septations": ("It has dark internal septations", "Non-enhancing septations are seen"),
    "signal.t2_hyperintensity": ("The mass is hyperintense on T2", "High T2 signal"),
    "no signal.t2_hyperintensity": ("The mass is isointense on T2", "No T2 hyperintensity"),
    "signal.restricted_diffusion": ("Diffusion is restricted", "The ADC value is low"),
    "no signal.restricted_diffusion": ("No restricted diffusion", "Diffusion is not restricted"),
}


def draft_report(random: np.random.Generator, findings: list[str], side: str, label: str) -> str:
    """State the findings, as a manifest lists them. The pathology is there to be ignored."""
    words = {finding: str(random.choice(_WORDS[finding])) for finding in findings}
    shape, margin = (
        next((words.pop(one) for one in findings if one.startswith(group)), "") for group in ("shape", "margin")
    )
    mass = " ".join(filter(None, [f"In the {side} breast is one", shape, "mass", margin and f"with {margin}"]))
    sentences = ["Synthetic report", f"Findings: {mass}", *words.values(), "No skin thickening or nipple retraction"]
    return ". ".join([*sentences, f"Pathology: {label}."])
