"""What the figures and the page share, apart from matplotlib, which takes half a second to import."""

TITLES = {
    "calc": "Host computation",
    "comm": "Communication",
    "accl_calc": "Device computation",
    "accl_memcpy": "Host-device transfer",
}

# Lightness falls steadily along this scale, and it holds no grey, which is left for "no data".
COLOURS = "YlGnBu"
NO_DATA = {"facecolor": "#b8b8b8", "edgecolor": "#8a8a8a", "hatch": "////", "linewidth": 0}
