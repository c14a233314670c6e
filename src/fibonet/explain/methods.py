"""The heat-map methods by name. The command's help reads this, so it imports no library."""

from fibonet.errors import FibonetError

# Each one's class in the grad-cam package.
METHODS = {
    "gradcam": "GradCAM",
    "gradcam++": "GradCAMPlusPlus",
    "hirescam": "HiResCAM",
    "layercam": "LayerCAM",
    "xgradcam": "XGradCAM",
}
DEFAULT_METHOD = "layercam"
DEFAULT_COLORMAP = "turbo"


def method_named(name: str) -> str:
    """The key of `METHODS` for any usual spelling, such as `Grad-CAM++`."""
    key = "".join(c for c in name.casefold() if c not in "-_ ").replace("plusplus", "++")
    if key not in METHODS:
        raise FibonetError(f"The method {name!r} is unknown. Choose from {', '.join(METHODS)}.")
    return key
