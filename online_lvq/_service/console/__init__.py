"""The web page: views only, over the fleet's public methods and its host. Start at `server.py`."""

from online_lvq._extras import require

for _module in ("bokeh", "flask", "waitress"):
    require(_module, "console")
