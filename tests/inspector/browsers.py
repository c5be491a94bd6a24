"""Starts Chromium or Firefox with no background network use, and drives one page in it."""

import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

SERVICES = Path(__file__).parents[2] / ".services"

CHROMIUM_FLAGS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--disable-quic"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]

FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # no DNS over HTTPS
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.disabledForTesting": True,
    "app.normandy.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}

# Runs before each page's own script.
NOTE_FAULTS = """() => {
  window.faults = [];
  window.alert = (text) => faults.push(`alert ${text}`);
  addEventListener("error", (event) => faults.push(event.message ?? event.target.src), true);
  addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
}"""


def chromium():
    options = webdriver.ChromeOptions()
    for flag in CHROMIUM_FLAGS:
        options.add_argument(flag)
    service = webdriver.ChromeService(_program("chromedriver"))
    return _started(webdriver.Chrome, options, _program("chromium"), service)


def firefox():
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    for name, value in FIREFOX_PREFERENCES.items():
        options.set_preference(name, value)
    service = webdriver.FirefoxService(_program("geckodriver"))
    return _started(webdriver.Firefox, options, _program("firefox-esr"), service)


def _program(name):
    """Given every path, Selenium looks for nothing on the internet."""
    path = shutil.which(name) or shutil.which(name, path=SERVICES / name / "bin")
    if not path:
        raise FileNotFoundError(f"{name} is not installed: run .ci/services")
    return path


def _started(browser, options, program, service):
    options.binary_location, options.enable_bidi = program, True
    driver = browser(options=options, service=service)
    driver.script.pin(NOTE_FAULTS)
    return driver


class Tab:
    """A page in a browser. Elements go by CSS selector."""

    def __init__(self, driver, url, width=1280, height=860, scale=1):
        self.driver = driver
        driver.browsing_context.set_viewport(
            context=driver.current_window_handle,
            viewport={"width": width, "height": height},
            device_pixel_ratio=scale,
        )
        driver.get(url)
        # Just after a reload, Firefox may answer while it still shows the page before.
        loaded = "return document.readyState == 'complete' && location.href == arguments[0]"
        self.wait_for(loaded, url)

    def wait_for(self, script, *arguments):
        return WebDriverWait(self.driver, 30, 0.05).until(lambda _: self.run(script, *arguments))

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)"
        return self.run(script, selector)

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def titles(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.title)"
        return self.run(script, selector)

    def click(self, selector, label=None):
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        target = found[0 if label is None else self.texts(selector).index(label)]
        self.run("arguments[0].scrollIntoView({block: 'center'})", target)
        target.click()

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def type_and_enter(self, selector, text):
        """Firefox scrolls to the caret at the frame after typing, which no person's Enter beats."""
        self.find(selector).send_keys(text)
        self.run("return new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        self.press(webdriver.Keys.ENTER)

    def fill(self, selector, value):
        script = "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))"
        self.run(script, self.find(selector), value)

    def is_in_sight(self, selector):
        """Whether the start of the first such element is on the screen, and uncovered."""
        return self.run(
            """const target = arguments[0];
            const { left, top } = target.getClientRects()[0];
            return target.contains(document.elementFromPoint(left + 6, top + 6));""",
            self.find(selector),
        )

    def faults(self):
        """Errors, dialogs, breaches of the page's security policy, and requests."""
        requests = "performance.getEntriesByType('resource').map((it) => it.name)"
        return self.run(f"return [...faults, ...{requests}]")
