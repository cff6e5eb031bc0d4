"""Sets the HTML report of 256 ranks beside that of 8: its size, and its speed in Chromium."""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

BUILD = Path(__file__).resolve().parents[1] / "build"

# From a key to the frame after the one that it caused.
_PRESS = """async key => {
    const began = performance.now();
    document.querySelector("#timeline .stage").dispatchEvent(new KeyboardEvent("keydown", {key}));
    for (let i = 0; i < 2; ++i) await new Promise(requestAnimationFrame);
    return performance.now() - began;
}"""


def measure(browser: Browser, ranks: int) -> tuple[float, float, float]:
    """Return megabytes, and milliseconds to open and to redraw."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.html")
        subprocess.run([BUILD / "generate_traces", folder, str(ranks), "6"], check=True)
        subprocess.check_output([BUILD / "shardwise", "diagnose", folder, "--html", report])
        page = browser.new_page()
        began = time.perf_counter()
        page.goto(report.as_uri())
        opened = time.perf_counter() - began
        redraws = [page.evaluate(_PRESS, key) for key in "+-" * 10]
        return report.stat().st_size / 1e6, 1000 * opened, statistics.median(redraws)


def main() -> int:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        small, large = measure(browser, 8), measure(browser, 256)
    for name, a, b in zip(("MB", "ms to open", "ms to redraw"), small, large, strict=True):
        print(f"{name}: {a:.3g} at 8 ranks, {b:.3g} at 256, {b / a:.1f} times")
    return 0 if large[0] < 5 and large[2] < 100 else 1


if __name__ == "__main__":
    sys.exit(main())
