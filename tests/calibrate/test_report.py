"""Opens the report in Chromium and uses it."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import quantscope

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = (
    "</td><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">&amp;"
)

pytestmark = pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="needs Chromium")


def evaluate(page, script):
    """What the script returns once the page has loaded."""
    probe = f"""<script>addEventListener("load", () => {{
        const column = (table, i) => Array.from(
            document.querySelectorAll(`#${{table}} tbody tr`),
            (row) => row.cells[i].firstChild?.textContent);
        const click = (table, i) => document.querySelectorAll(`#${{table}} th button`)[i].click();
        document.body.textContent = JSON.stringify((() => {{ {script} }})());
    }})</script>"""
    probed = page.with_name("probed.html")
    probed.write_bytes(page.read_bytes() + probe.encode())
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    words = [BROWSER, *flags, f"--user-data-dir={page.parent / 'profile'}", probed.as_uri()]
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    dom = subprocess.run(words, capture_output=True, text=True, timeout=120, env=environment).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_a_thousand_tensors_come_worst_first_sort_and_stay_text(command, tmp_path):
    random = np.random.default_rng(0)
    histograms = {f"t{i}": quantscope.Histogram() for i in range(999)}
    for name, histogram in histograms.items():
        histogram.add(random.standard_normal(500))
        histogram.add([40] if name == "t77" else [])
    histograms[MARKUP] = quantscope.Histogram()
    quantscope.Dump(histograms, MARKUP).write(tmp_path / "dump.json")
    command("report", "dump.json", "--output=report.html")

    seen = evaluate(
        tmp_path / "report.html",
        """const worst = column("tensors", 0).slice(0, 2);
        click("tensors", 1);
        const ascending = column("tensors", 0);
        click("tensors", 1);
        return {worst, ascending, descending: column("tensors", 0), title: document.title,
                warning: document.querySelector("#warnings li").textContent,
                plots: document.querySelectorAll("svg rect").length,
                fetched: performance.getEntriesByType("resource").length};""",
    )
    assert seen == {
        "worst": [MARKUP, "t77"],
        "ascending": list(histograms),
        "descending": list(histograms)[::-1],
        "title": "quantscope report",
        "warning": f"Histogram of {MARKUP} is empty",
        "plots": 999,
        "fetched": 0,
    }


def test_a_calibration_shows_its_figures_and_layers(example, images, tmp_path):
    nets = example / "init_net.pb", example / "predict_net.pb"
    result = quantscope.calibrate(*nets, [{"image": images}], tmp_path, float_layers="conv2")
    seen = evaluate(
        tmp_path / "report.html",
        """return {figures: document.querySelector("#figures").textContent,
                   layers: [2, 3, 4].map((i) => column("layers", i))};""",
    )
    assert f"Output SQNR{result.sqnr_db:.1f} dB" in seen["figures"]
    assert all(label in seen["figures"] for label in ("Top-1 agreement", "Latency", "Size"))
    outputs, kinds, reasons = seen["layers"]
    assert kinds[outputs.index("conv2")] == "float"
    assert kinds[outputs.index("conv3")] == "int8"
    assert all(reasons)
