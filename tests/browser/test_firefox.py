"""One pass through the tab in Firefox. With Selenium, as Playwright needs its own build."""

import json
import shutil

import pytest
from selenium import webdriver
from selenium.common.exceptions import NoSuchWindowException, StaleElementReferenceException
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.ui import WebDriverWait

from tests.browser.tab import link
from tests.support import ROOT, missing

_COLOURS = """
    const canvas = document.querySelector(arguments[0]);
    if (!canvas?.width || !canvas.height) return 0;
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Set(new Uint32Array(data.buffer)).size;
"""


@pytest.fixture
def firefox(tmp_path):
    options = webdriver.FirefoxOptions()
    program = shutil.which("firefox-esr") or shutil.which("firefox") or missing("Firefox")
    driver = shutil.which("geckodriver", path=ROOT / ".venvs/geckodriver/bin")
    driver = driver or shutil.which("geckodriver") or missing("geckodriver")
    options.binary_location = program
    for argument in ("--headless", "--width=1400", "--height=1000"):
        options.add_argument(argument)
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as firefox:
        firefox.implicitly_wait(30)
        yield firefox


def test_everyday_tasks(firefox, url, tmp_path):
    redrawn = [StaleElementReferenceException, NoSuchWindowException]
    wait = WebDriverWait(firefox, 60, ignored_exceptions=redrawn)

    def find(selector):
        return firefox.find_element("css selector", selector)

    def shows(label, text):
        selector = f'[aria-label="{label}"]'
        wait.until(
            lambda _: text in find(selector).get_attribute("textContent"), f"{label}: {text}"
        )

    def click(text):
        firefox.find_element(
            "xpath", f"//*[self::button or self::a][contains(., '{text}')]"
        ).click()

    def enter_the_tab(_):
        firefox.switch_to.default_content()
        firefox.switch_to.frame(find("iframe[src*='name=steptime']"))
        return find('[aria-label="Findings"]')

    firefox.get(link(url, run="small"))
    wait.until(enter_the_tab)
    shows("Findings", "first save")
    shows("Layers", "10.5 ms")
    shows("Inside the save", "get_value")
    for canvas in (".layer-chart canvas", ".lanes canvas"):
        wait.until(lambda _, canvas=canvas: firefox.execute_script(_COLOURS, canvas) > 10)

    chart = find(".overlay")
    drag = webdriver.ActionChains(firefox)
    drag.move_to_element_with_offset(chart, -chart.size["width"] * 0.489, 0).click_and_hold()
    drag.move_by_offset(chart.size["width"] * 0.14, 0).release().perform()
    shows("Summary", "in the selection")
    shows("Layers", "Mean of 4 traced")

    click("Download trace")
    click("Chrome trace")
    saved = tmp_path / "small.json"
    wait.until(lambda _: saved.exists() and saved.read_bytes().rstrip().endswith(b"}"))
    events = json.loads(saved.read_bytes())["traceEvents"]
    assert sum(event.get("cat") == "Step" for event in events) == 4

    find('[aria-label="Search ops"]').send_keys("FusedBatchNorm", Keys.ENTER)
    shows("Selected span", "encoder/norm")

    wait.until(lambda _: "span=" in firefox.current_url)
    firefox.execute_script("parent.history.back()")
    wait.until(enter_the_tab)
    shows("Summary", "wall clock")

    click("runs")
    shows("All runs", "30.0 ms")
    click("Compare")
    shows("Comparison", "The median step")
    assert firefox.execute_script("return document.querySelector('[role=alert]')") is None
