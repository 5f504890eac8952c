"""The report, opened from its file in a real browser."""

import os
import shutil
from dataclasses import replace

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

import drivepolicy as dp
from drivepolicy.data.dataset import load_scene, open_dataset
from drivepolicy.data.store import write_scene

from builders import Fixed, mark_as_dataset

HOSTILE = "</script><!--<img src=x onerror=document.title=1>"


class GivesUp(Fixed):
    name, needs = HOSTILE, dp.Needs(("CAM_FRONT", "CAM_BACK"), (12, 32))

    def plan(self, observation):
        if observation.time > 1.9:
            raise ValueError(HOSTILE)
        self.candidates = [Fixed(9, left).plan(observation) for left in (-1, 0, 1)]
        return self.candidates[1]


@pytest.fixture(scope="module")
def chrome():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("install Chromium and its driver; see docs/development.md")
    options = webdriver.ChromeOptions()
    for flag in ("headless", "disable-background-networking", "disable-component-update"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # it will not start as root otherwise
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def browser(chrome):
    chrome.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chrome.set_window_size(1300, 1400)
    return chrome


@pytest.fixture(scope="module")
def two_planners(tmp_path_factory):
    """Of two episodes, one is filmed. In both, the first planner collides."""
    out = tmp_path_factory.mktemp("report")
    options = {"episodes": 2, "seed": 11, "pool": "dev", "videos": 1, "workers": 1}
    return dp.drive("constant-velocity", GivesUp(9), out=out, **options)


@pytest.fixture
def page(browser, two_planners):
    browser.get(two_planners.report.as_uri())
    return lambda selector: browser.find_elements(By.CSS_SELECTOR, selector)


def texts(elements):
    return [element.text for element in elements if element.is_displayed()]


def frames_shown(page):
    return [int(10 * video.get_property("currentTime")) for video in page("video")]


def assert_whole_and_fits_a_phone(browser):
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 390


def test_it_opens_on_the_result_and_the_worst_episodes_end(browser, page, two_planners):
    run = two_planners.runs[0]
    worst = run.episodes[run.worst_first()[0]]
    [hit] = worst.trace.collisions
    assert page(".results")[0].rect["y"] < page("video")[0].rect["y"] < page("table")[0].rect["y"]
    assert texts(page("#title")) == [f"{worst.scenario}, seed {worst.seed}"]
    assert texts(page(".name")) == ["constant-velocity", HOSTILE]
    collision, error = texts(page(".cause"))
    assert collision == f"hit: {hit.kind.name.lower()} at {hit.time:.1f} s, the ego's fault"
    assert error.startswith(f"ValueError: {HOSTILE}")
    assert frames_shown(page) == [worst.steps, 20]
    assert len(page(".bev polygon.hit")) == 1
    assert texts(page(".moment"))[1] == "The planner gave no plan at 2.0 s"
    assert browser.title == "drivepolicy report"
    assert_whole_and_fits_a_phone(browser)


def test_charts_plans_and_videos_keep_in_step(browser, page, two_planners):
    [chart, _], [slider] = page(".speed svg"), page("#slider")
    width, steps = chart.rect["width"], int(slider.get_attribute("max"))
    ActionChains(browser).move_to_element_with_offset(
        chart, round(width * (12 / steps - 0.5)), 0
    ).click().perform()
    assert (texts(page("#clock")), frames_shown(page)) == (["1.2 s"], [12, 12])
    assert {x.get_attribute("transform") for x in page(".cursor")} == {"translate(12 0)"}
    run = two_planners.runs[1]
    speeds = run.episodes[two_planners.runs[0].worst_first()[0]].trace.speed
    assert texts(page(".speed b"))[1] == f"{speeds[12]:.2f}"

    page("#next")[0].click()
    assert texts(page(".moment"))[1] == "Plan 4 of 4, at 1.5 s, chosen from 3"
    ActionChains(browser).send_keys(Keys.LEFT * 3).perform()
    assert frames_shown(page) == [0, 0]
    assert not page("#previous")[0].is_enabled()
    assert len(page(".bev .candidate")) == 3
    camera, _ = page(".cameras img")
    assert camera.get_property("naturalWidth") == 32
    assert camera.value_of_css_property("image-rendering") == "pixelated"
    narrow = camera.rect["width"]
    page("#zoom")[0].click()
    assert page(".cameras img")[0].rect["width"] > 2 * narrow

    page("#play")[0].click()
    WebDriverWait(browser, 30, 0.05).until(lambda _: int(slider.get_property("value")) > 3)
    times = browser.execute_script("return arguments[0].map(x => x.currentTime)", page("video"))
    assert min(times) > 0.1
    page("#play")[0].click()
    step = int(slider.get_property("value"))
    assert frames_shown(page) == [step, min(step, 20)]
    assert browser.get_log("browser") == []


def test_rows_are_filtered_and_each_shows_something(browser, page):
    def listed():
        return texts(page("#rows td:nth-child(5)"))  # which pictures each has

    assert listed() == ["video", "video", "last plans", "last plans"]
    Select(page("#outcome")[0]).select_by_value("planner-error")
    assert listed() == ["video", "last plans"]
    Select(page("#family")[0]).select_by_index(2)
    assert listed() == ["last plans"]
    page("#text")[0].send_keys("velocity")
    assert listed() == []
    Select(page("#outcome")[0]).select_by_value("failed")
    assert texts(page("#count")) == ["1 of 4"]

    page("#text")[0].send_keys(Keys.BACKSPACE * 8, "VALUEERROR")
    [row] = page("#rows tr:not([hidden])")
    row.click()
    assert texts(page(".name")) == [HOSTILE, "constant-velocity"]
    Select(page("#second")[0]).select_by_value("")
    assert (len(page("video")), len(page(".chart")), len(page(".cameras img"))) == (0, 3, 2)
    assert texts(page(".command"))[0].startswith("drivepolicy.drive(planner, pool='dev', scenario=")
    assert browser.get_log("browser") == []


def test_the_page_stands_alone_and_a_scenes_name_stays_text(browser, cli, generated, tmp_path):
    mark_as_dataset(tmp_path / "d")
    scene = load_scene(open_dataset(generated).headers[-2])
    write_scene(tmp_path / "d/a.h5", replace(scene, name=HOSTILE + 60 * "x"), {})
    cli("drive", "constant-velocity", "--data", tmp_path / "d", "--out", tmp_path / "out")
    alone = shutil.move(tmp_path / "out/report.html", tmp_path / "sent.html")
    browser.get(alone.as_uri())

    video = browser.find_element(By.TAG_NAME, "video")
    WebDriverWait(browser, 30, 0.05).until(lambda _: video.get_property("videoWidth") > 600)
    assert browser.find_element(By.CSS_SELECTOR, "#rows td").text.startswith(HOSTILE)
    assert browser.title == "drivepolicy report"
    assert_whole_and_fits_a_phone(browser)


def test_pictures_show(browser, cli, generated, tmp_path):
    cli("eval", "constant-turn", "--data", generated, "--out", tmp_path)
    browser.get((tmp_path / "report.html").as_uri())
    widths = [x.get_property("naturalWidth") for x in browser.find_elements(By.TAG_NAME, "img")]
    assert len(widths) > 1
    assert min(widths) > 300
    assert_whole_and_fits_a_phone(browser)
