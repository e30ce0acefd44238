"""The registry of spaces, keyed by the values of the `space` setting."""

SPACES = {
    "summary": f"{__name__}.summary.space:SummarySpace",
    "convlab2": f"{__name__}.convlab2.space:ConvLab2Space",
    "convlab2-500": f"{__name__}.convlab2.space:ConvLab2CombinedSpace",
}
