"""The colours, sizes and matplotlib settings that all plots share."""

# The hues follow Okabe and Ito's palette. The names are those of the report's CSS variables.
COLOURS = {
    "paper": "#ffffff",
    "ink": "#1d2126",
    "muted": "#59616b",
    "faint": "#a9b0b8",
    "rule": "#dde1e5",
    "tint": "#e6f0f8",
    "blue": "#0072b2",
    "red": "#c24e00",
    "green": "#008a65",
    "orange": "#d99400",
    "purple": "#b8609a",
    "sky": "#4aa5da",
}
PAPER, INK, MUTED, FAINT, RULE, TINT, BLUE, RED, GREEN, ORANGE, PURPLE, SKY = COLOURS.values()
SERIES = tuple(zip((BLUE, RED, GREEN, ORANGE, PURPLE, SKY), "os^Dv<", strict=True))
DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)))  # for print in grey
WIDTH, HEIGHT, FONT = 4.2, 3.0, 8.0  # inches, inches and points
SETTINGS = {
    "font.size": FONT,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "svg.fonttype": "none",
    "svg.hashsalt": "selreport",
}
