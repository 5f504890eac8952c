"""The report, opened from its file in a real browser."""

import os
import shutil
from dataclasses import replace

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.data.store import write_scene

from builders import mark_as_dataset

HOSTILE = "<img src=x onerror=document.title=1>"


@pytest.fixture
def browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("install Chromium and its driver; see docs/development.md")
    options = webdriver.ChromeOptions()
    for flag in ("headless", "disable-background-networking", "disable-component-update"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # it will not start as root otherwise
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


def assert_whole_and_fits_a_phone(browser):
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390


def test_videos_play_episodes_unfold_and_names_stay_text(browser, cli, generated, tmp_path):
    mark_as_dataset(tmp_path / "d")
    scene = load_scene(open_dataset(generated).headers[-2])
    write_scene(tmp_path / "d/a.h5", replace(scene, name=HOSTILE + 60 * "x"), {})
    cli("drive", "constant-velocity", "--data", tmp_path / "d", "--out", tmp_path / "out")
    alone = shutil.move(tmp_path / "out/report.html", tmp_path / "sent.html")
    browser.get(alone.as_uri())

    video = browser.find_element(By.TAG_NAME, "video")
    browser.execute_script("arguments[0].play()", video)
    WebDriverWait(browser, 30).until(lambda _: video.get_property("currentTime") > 0.2)
    assert video.get_property("videoWidth") > 600
    cell = browser.find_element(By.CSS_SELECTOR, "details td")
    assert not cell.is_displayed()
    browser.find_element(By.TAG_NAME, "summary").click()
    assert cell.text.startswith(HOSTILE)
    assert browser.title == "drivepolicy report"
    assert_whole_and_fits_a_phone(browser)


def test_pictures_show(browser, cli, generated, tmp_path):
    cli("eval", "constant-turn", "--data", generated, "--out", tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    widths = [x.get_property("naturalWidth") for x in browser.find_elements(By.TAG_NAME, "img")]
    assert len(widths) > 1
    assert min(widths) > 300
    assert_whole_and_fits_a_phone(browser)
