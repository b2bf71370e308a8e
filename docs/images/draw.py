"""Regenerate the screenshots of the report and the tutorial: python docs/images/draw.py

It runs the commands of those pages, and needs the extra `test` and chromium on PATH.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import sync_playwright

IMAGE_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY_ROOT = IMAGE_DIRECTORY.parents[1]
# Image name -> (HTML file, series to select, selectors of the top and bottom elements).
SCREENSHOTS = {
    "report": ("report.html", "", "body", "#series"),
    "tutorial-item": ("items.html", "bakery / cake", ".detail", "#explained"),
    "tutorial-totals": ("months.html", "", "#section-1", "#section-1"),
    "tutorial-score": ("score.html", "drinks / cola", "body", "#history"),
}

with tempfile.TemporaryDirectory() as working_directory, sync_playwright() as playwright:
    shutil.copytree(REPOSITORY_ROOT / "examples", Path(working_directory, "examples"))
    for source in "README.md", "docs/tutorial.md":
        text = (REPOSITORY_ROOT / source).read_text(encoding="utf-8").replace("\\\n", "")
        for line in re.findall(r"^(?:rnncast|\./run) (fit .*|.* --report .*)", text, re.MULTILINE):
            command = [sys.executable, "-m", "rnncast", *shlex.split(line), "--quiet"]
            subprocess.run(command, cwd=working_directory, check=True, stdout=subprocess.DEVNULL)

    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for name, (file, series, top, bottom) in SCREENSHOTS.items():
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(120_000)
        page.goto(
            Path(working_directory, file).as_uri() + (f"#series={quote(series)}" if series else "")
        )
        page.wait_for_selector("body[data-drawn]")
        page.evaluate("scrollTo(0, 0)")
        top_box, bottom_box = (page.locator(selector).bounding_box() for selector in (top, bottom))
        clip = top_box | {"height": bottom_box["y"] + bottom_box["height"] + 8 - top_box["y"]}
        page.screenshot(path=IMAGE_DIRECTORY / f"{name}.png", clip=clip, full_page=True)
        page.close()
