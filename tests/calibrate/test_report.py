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
            document.querySelectorAll(`#${{table}} tbody tr:not([hidden])`),
            (row) => row.cells[i].firstChild?.textContent);
        const click = (table, i) => document.querySelectorAll(`#${{table}} th button`)[i].click();
        const enter = (selector, value) => {{
            document.querySelector(selector).value = value;
            document.querySelector(selector).dispatchEvent(new Event("input", {{bubbles: true}}));
        }};
        document.body.textContent = JSON.stringify((() => {{ {script} }})());
    }})</script>"""
    probed = page.with_name("probed.html")
    probed.write_bytes(page.read_bytes() + probe.encode())
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    words = [BROWSER, *flags, f"--user-data-dir={page.parent / 'profile'}", probed.as_uri()]
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    dom = subprocess.run(words, capture_output=True, text=True, timeout=120, env=environment).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_two_thousand_tensors_come_worst_first_sort_filter_and_stay_text(command, tmp_path):
    random = np.random.default_rng(0)
    histograms = {f"t{i}": quantscope.Histogram() for i in range(1999)}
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
        const descending = column("tensors", 0);
        enter("#tensors input", "T199");
        return {worst, ascending, descending, found: column("tensors", 0), title: document.title,
                warning: document.querySelector("#warnings li").textContent,
                plots: document.querySelectorAll("svg rect").length,
                fetched: performance.getEntriesByType("resource").length};""",
    )
    assert seen == {
        "worst": [MARKUP, "t77"],
        "ascending": list(histograms),
        "descending": list(histograms)[::-1],
        "found": [*(f"t{i}" for i in range(1998, 1989, -1)), "t199"],
        "title": "quantscope report",
        "warning": f"Histogram of {MARKUP} is empty",
        "plots": 1999,
        "fetched": 0,
    }


def test_a_calibration_shows_its_figures_and_layers(example, images, tmp_path):
    nets = example / "init_net.pb", example / "predict_net.pb"
    result = quantscope.calibrate(*nets, [{"image": images}], tmp_path, float_layers="conv2")
    seen = evaluate(
        tmp_path / "report.html",
        """const layers = [0, 4, 5].map((i) => column("layers", i));
        const shares = Array.from(document.querySelectorAll("#layers meter"), (m) => m.value);
        const int8 = column("tensors", 0);
        enter("#layers select", "float");
        enter("#tensors select", "");
        return {figures: document.querySelector("#figures").textContent, layers, shares, int8,
                inFloat: column("layers", 0), tensors: column("tensors", 0).length};""",
    )
    assert f"Output SQNR{result.sqnr_db:.1f} dB" in seen["figures"]
    assert all(label in seen["figures"] for label in ("Top-1 agreement", "Latency", "Size"))
    outputs, kinds, reasons = seen["layers"]
    assert kinds[outputs.index("conv2")] == "float"
    assert kinds[outputs.index("conv3")] == "int8"
    assert all(reasons)
    assert "conv2" in seen["inFloat"] and "conv3" not in seen["inFloat"]
    assert seen["shares"] == sorted(seen["shares"], reverse=True)
    assert sum(seen["shares"]) == pytest.approx(1, abs=0.01)
    assert 0 < len(seen["int8"]) < seen["tensors"] == len(result.histograms.tensors)


def test_an_option_from_the_curve_gives_a_net_that_reaches_it(example, tmp_path):
    nets = example / "init_net.pb", example / "predict_net.pb"
    batches = np.split(np.load(example / "calibration.npz")["image"][:128], 2)
    usual = quantscope.calibrate(*nets, batches, tmp_path)
    seen = evaluate(
        tmp_path / "report.html",
        """return {options: column("choices", 0),
                   marked: document.querySelectorAll("circle.chosen").length};""",
    )
    assert seen["marked"] == seen["options"].count("This net") == 1
    wanted = float(seen["options"][-1].removeprefix("--min_sqnr="))
    assert usual.sqnr_db < wanted <= quantscope.calibrate(*nets, batches, min_sqnr=wanted).sqnr_db


def test_the_drift_page_draws_each_period_and_keeps_names_as_text(command, tmp_path):
    values = np.random.default_rng(0).standard_normal(5000)
    for name, gain in {"then": 1, "x_1": 1, "x_2": 1, "x_10": 3}.items():
        histograms = {"calm": quantscope.Histogram(), MARKUP: quantscope.Histogram()}
        histograms["calm"].add(values)
        histograms[MARKUP].add(gain * values)
        quantscope.Dump(histograms).write(tmp_path / f"{name}.json")
    dumps = "x_1.json", "x_10.json", "x_2.json"
    assert command.run("drift", "then.json", *dumps, "--output=drift.html").returncode == 3
    seen = evaluate(
        tmp_path / "drift.html",
        """enter("#tensors select", "moved");
        const row = document.querySelector("tr.moved");
        const starts = (path) => path.getAttribute("d").match(/M\\d+/g);
        return {moved: column("tensors", 0), title: document.title,
                bars: Array.from(row.querySelectorAll("svg.time path"), starts),
                outline: row.querySelector(".earlier").getBBox().height > 0};""",
    )
    assert seen == {
        "moved": [MARKUP],
        "title": "quantscope report",
        "bars": [["M0", "M1"], ["M2"]],
        "outline": True,
    }
