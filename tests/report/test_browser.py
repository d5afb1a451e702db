"""The page in headless Chromium, as a phone would show it."""

import json
import os
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

PHONE = 375
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--allow-file-access-from-files",
]
# The page forbids scripts, so a frame around it does the looking.
FRAME = """<iframe src="report.html" style="width: %dpx; height: 700px; border: 0"></iframe>
<pre></pre>
<script>
onload = () => {
  const page = frames[0].document, root = page.documentElement;
  const ink = image => {
    const canvas = new OffscreenCanvas(200, 200).getContext("2d");
    canvas.drawImage(image, 0, 0, 200, 200);
    const pixels = canvas.getImageData(0, 0, 200, 200).data;
    return pixels.filter((value, at) => at %% 4 == 0 && value < 200 && pixels[at + 3]).length;
  };
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.querySelector("h1").innerText,
    ink: [...page.images].map(ink),
    overflow: root.scrollWidth - root.clientWidth,
    links: [...page.querySelectorAll("[src], [href]")].map(e => (e.src || e.href).slice(0, 5)),
    styles: [...page.styleSheets].flatMap(s => [...s.cssRules]).map(r => r.cssText).join(),
    fetched: frames[0].performance.getEntriesByType("resource").map(entry => entry.name),
  });
};
</script>"""


def test_the_page_draws_alone_and_fits_a_phone(labelled, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    shutil.copy(labelled.path / "report.html", tmp_path)
    (tmp_path / "frame.html").write_text(FRAME % PHONE, encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *FLAGS, *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--dump-dom", (tmp_path / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout

    seen = json.loads(BeautifulSoup(dom.decode(), "html.parser").pre.text)
    assert seen["title"] == labelled.manifest.title
    assert len(seen["ink"]) == len(list((labelled.path / "figures").glob("*.png")))
    assert min(seen["ink"]) > 100
    assert seen["overflow"] == 0
    assert set(seen["links"]) == {"data:"}
    assert "url(" not in seen["styles"]
    assert seen["fetched"] == []
