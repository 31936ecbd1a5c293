"""`liteq web` in headless Chromium."""

import os
import re
import shutil
import signal

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import liteq
from tests.support.helpers import postgres_only, sqlite_only, wait_for
from tests.support.project import Project
from tests.support.shop import stock

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PAGES = [
    "/",
    "/jobs",
    "/jobs/1",
    "/dead",
    "/tasks",
    "/workers",
    "/schedules",
    "/confirm/retry?id=1",
]
# What sticks out of the window, or would have to be scrolled sideways. The picture may.
OVERFLOWING = """return [...document.querySelectorAll("body *:not(#picture *, #picture, .unseen)")]
    .filter((node) => node.getBoundingClientRect().right > innerWidth
        || (node.matches("pre, nav, td, th") && node.scrollWidth > node.clientWidth + 1))
    .map((node) => node.outerHTML.slice(0, 80))"""


class Browser(webdriver.Chrome):
    def text(self, selector):
        """Read in one step, since a live page can replace an element between two."""
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"
        return self.execute_script(script, selector)

    def shows(self, selector, text):
        wait_for(lambda: text in self.text(selector))

    def press(self, label):
        self.find_element(By.XPATH, f"//*[self::a or self::button][.='{label}']").click()

    def aim(self, xpath):
        """Rest the pointer on an element. Returns a function that clicks on that spot."""
        place = self.find_element(By.XPATH, xpath).rect
        at = {"x": place["x"] + place["width"] / 2, "y": place["y"] + place["height"] / 2}
        self.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseMoved", **at})

        def click(count=1):
            for kind in ("mousePressed", "mouseReleased"):
                event = {"type": kind, "button": "left", "clickCount": count, **at}
                self.execute_cdp_cmd("Input.dispatchMouseEvent", event)

        return click

    def brightness(self):
        color = self.execute_script("return getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", color)[0])

    def emulate(self, scheme, width):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


@pytest.fixture(scope="module")
def chromium():
    binary = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("Needs Chromium and its driver: `apt install chromium chromium-driver`.")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    # With the driver's path given, Selenium downloads nothing.
    with Browser(options, webdriver.ChromeService(driver)) as browser:
        # A page refreshes ten times as often.
        hurry = "const wait = setTimeout; setTimeout = (f, ms) => wait(f, ms === 2000 ? 200 : ms)"
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": hurry})
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.emulate("light", 1200)
    yield chromium
    chromium.get("about:blank")
    chromium.get_log("browser")


def serve(project, *flags, **env):
    server = project.spawn("-m", "liteq", "web", "--port", "0", *flags, env=env)
    project.wait_for_log(server, "/\n")
    return server, re.search(r"http://127\.0\.0\.1:\d+", server.log.read_text())[0]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """One store and one server. Each test changes only jobs that no other looks at."""
    folder = tmp_path_factory.mktemp("shop")
    with Project(folder, str(folder / "jobs.db")) as project:
        jobs = stock(project.app)
        server, url = serve(project)
        yield project.app, jobs, url
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 0


def test_dead_jobs_are_read_and_purged(shop, browser):
    _, _, url = shop
    browser.get(f"{url}/dead")
    browser.press("ValueError")
    browser.shows("pre", "raise ValueError(note)")
    assert r"<b id=odd>bold</b> \x1b[2J \u202e" in browser.text("pre")
    assert not browser.find_elements(By.ID, "odd")
    assert "1 of 4" in browser.text("#progress")
    assert "{'cents': 250}" in browser.text("#timeline")
    assert browser.text("#picture .node").split() == ["greet", "#1", "done"]

    browser.get(f"{url}/dead")
    browser.press("Purge…")
    browser.shows("h1", "Purge 2 jobs?")
    browser.press("Purge")
    browser.shows("#notice", "Purged 2 jobs.")
    assert "ValueError" not in browser.text("#dead")
    assert browser.get_log("browser") == []  # No error, and nothing that the policy refused.


def test_a_waiting_job_is_found_hurried_and_watched(shop, browser):
    app, _, url = shop
    browser.get(f"{url}/jobs")
    browser.find_element(By.NAME, "containing").send_keys("Cy\n")
    wait_for(lambda: "containing=Cy" in browser.current_url and browser.text("#jobs"))
    browser.press("greet")
    browser.shows("#why", "Its time is")
    browser.press("Run now")
    browser.shows("#state", "ready")
    liteq.Worker(app).run(burst=True)
    browser.shows("#state", "done")  # With no reload.
    assert "Hello, Cy" in browser.text("dl")
    assert browser.get_log("browser") == []


def test_a_schedule_is_run_from_a_phone_in_the_dark(shop, browser):
    app, jobs, url = shop
    app.every(3600, name="sweep")(lambda: "swept")
    with liteq.Worker(app, queues=["default"]):
        wait_for(lambda: app.admin.schedules()[0].live)
        browser.get(f"{url}/schedules")
        assert browser.brightness() > 192
        browser.emulate("dark", 320)
        assert browser.brightness() < 64
        browser.press("Run now")
        browser.shows("#notice", "Enqueued a run of sweep")
        assert app.job(int(browser.current_url.rpartition("/")[2])).result(timeout=30) == "swept"
    for path in ("/", f"/jobs/{jobs.lost.id}"):
        browser.get(url + path)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 320, path


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An empty store, for tests that change what the others would see."""
    folder = tmp_path_factory.mktemp("site")
    with Project(folder, str(folder / "jobs.db")) as project:
        project.app.counts()
        yield project.app, serve(project)[1]


def paused(app):
    return [queue.name for queue in app.admin.status().queues if queue.paused]


def test_a_click_meant_for_cancel_purges_nothing(site, browser):
    app, url = site
    job = app.task(name="t", queue="z")(lambda: None).enqueue()
    browser.get(f"{url}/jobs/{job.id}")
    click = browser.aim("//button[.='Cancel']")
    liteq.Worker(app).run(burst=True)
    browser.shows("#state", "done")
    click()
    browser.shows("h1", f"Purge job {job.id}?")
    assert job.info().state == "done"
    browser.press("Purge")
    browser.shows("#notice", f"Purged job {job.id}.")


def test_a_new_queue_moves_no_button_and_takes_no_focus(site, browser):
    app, url = site
    app.ref("t").using(queue="mail").enqueue()
    browser.get(f"{url}/?range=6h")
    button = browser.find_element(By.XPATH, "//tr[contains(., 'mail')]//button")
    browser.execute_script("arguments[0].focus()", button)
    place = button.rect
    app.ref("t").using(queue="billing").enqueue()
    browser.shows("#queues", "billing")
    assert (browser.switch_to.active_element, button.rect) == (button, place)
    button.send_keys("\n")
    browser.shows("#notice", "Paused the queue mail")
    assert browser.text(".switch [aria-current]") == "6h"
    app.resume("mail")


def test_a_button_that_has_moved_asks_first(site, browser):
    """A paused queue with no jobs leaves the list when it is resumed."""
    app, url = site
    for queue in ("mail", "post"):
        app.ref("t").using(queue=queue).enqueue()
    app.pause("audit")
    browser.get(f"{url}/queues")
    browser.aim("//tr[contains(., 'audit')]//button")
    browser.execute_script("window.clock = 0; performance.now = () => clock")
    app.resume("audit")
    wait_for(lambda: "audit" not in browser.text("#queues"))
    under_pointer, below = browser.text("#queues tbody th"), "(//button)[2]"

    def is_asked(xpath):
        webdriver.ActionChains(browser, 0).click(browser.find_element(By.XPATH, xpath)).perform()
        question = browser.switch_to.alert.text
        browser.switch_to.alert.dismiss()
        return question

    browser.execute_script("clock = 60000")
    assert f"Pause: {under_pointer}?" in is_asked("//button")  # However much later.
    browser.execute_script("clock = 0")
    assert "has moved" in is_asked(below)  # For a moment.
    assert paused(app) == []
    browser.execute_script("clock = 60000")
    browser.find_element(By.XPATH, below).click()
    browser.shows("#notice", "Paused the queue")
    app.resume(*paused(app))


def test_the_second_click_of_a_double_click_submits_nothing(site, browser):
    app, url = site
    job = app.ref("other").enqueue()
    browser.get(f"{url}/jobs/{job.id}")
    browser.execute_script("addEventListener('submit', () => (sessionStorage.sent += 'x'))")
    browser.execute_script("sessionStorage.sent = ''")
    click = browser.aim("//button[.='Cancel']")
    click(2)
    assert browser.execute_script("return sessionStorage.sent") == ""
    click(1)
    browser.shows("#state", "cancelled")


@postgres_only
def test_the_overview_is_live_and_says_when_it_is_not(project, browser):
    app = project.app
    server, url = serve(project, "--read-only", LITEQ_WEB_PASSWORD="sesame")
    browser.get(url.replace("//", "//ops:sesame@"))
    assert browser.text("#count-done") == "0"

    task = app.task(name="t", retries=0)(lambda n: 1 / n)
    app.enqueue_many(task.prepare(n) for n in range(4))
    liteq.Worker(app).run(burst=True)
    browser.shows("#chart-done b", "3")
    assert (browser.text("#chart-failed b"), browser.text("#count-dead")) == ("1", "1")
    assert browser.find_elements(By.CSS_SELECTOR, "#chart-done rect[height='100.0']")
    assert "default" in browser.text("#queues")
    assert not browser.find_elements(By.TAG_NAME, "button")

    server.kill()
    wait_for(browser.find_element(By.ID, "stale").is_displayed)
    browser.emulate("light", 320)
    in_sight = """scrollTo(0, arguments[0]); const place = stale.getBoundingClientRect();
        return place.top >= 0 && place.bottom <= innerHeight"""
    assert [browser.execute_script(in_sight, top) for top in (0, 9999)] == [True, True]


def test_a_workflow_is_mended_from_a_phone(project, browser):
    app, long, broken = project.app, "x" * 150, [True]

    @app.task(name=long, queue=long, retries=0)
    def step(*values):
        assert not broken, long * 3

    app.cron("0 3 * * *", name=f"{long}s", tz="America/Argentina/Buenos_Aires")(lambda: None)
    top = step.enqueue("שלום", 42, "עולם")
    end = step.using(after=step.using(after=top).enqueue()).enqueue()
    _, url = serve(project)
    with liteq.Worker(app):
        wait_for(lambda: end.info().state == "cancelled" and app.admin.schedules()[0].live)
        for width, path in [(900, "/jobs"), (900, "/jobs/1"), *((320, path) for path in PAGES)]:
            browser.emulate("light", width)
            browser.get(url + path)
            assert browser.execute_script(OVERFLOWING) == [], (width, path)

        browser.get(f"{url}/jobs/{top.id}")
        browser.emulate("light", 1200)
        first, second = (phrase.rect for phrase in browser.find_elements(By.CSS_SELECTOR, "dd bdi"))
        assert first["x"] < second["x"]

        broken.clear()
        browser.emulate("light", 320)
        browser.find_element(By.CSS_SELECTOR, "#picture .cancelled").click()
        browser.shows("#why", f"its parent, job {top.id}, is dead")
        browser.press("Retry with the 1 job before it")
        browser.shows("h1", "Retry 2 jobs?")
        browser.press("Retry all 3")
        browser.shows("#notice", "Retried 3 jobs.")
        browser.shows("#dependants", "1 done")
    assert browser.get_log("browser") == []


@sqlite_only
def test_a_new_project_is_shown_how_to_begin(project, browser):
    _, url = serve(project)
    faster = "{ const real = setTimeout; setTimeout = (call, ms) => real(call, ms / 10); }"
    script = browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": faster})
    try:
        browser.get(url)
        assert "liteq worker myapp:jobs" in browser.text("#no-store")
        assert not os.path.exists(project.dsn)
        project.app.ref("t").enqueue()
        browser.shows("#count-ready", "1")
        browser.get(f"{url}/queues")
        browser.press("Pause")
        browser.shows("#queues", "paused")
        wait_for(lambda: not browser.text("#notice"))
    finally:
        browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", script)


def test_after_back_the_form_agrees_with_the_results(project, browser):
    send = project.app.ref("shop.send")
    for customer in (4711, 47110):
        send.using(tags=f"customer:{customer}").enqueue(customer=customer)
    _, url = serve(project)
    browser.emulate("light", 320)
    browser.get(f"{url}/jobs")
    for text in (" customer=4711 ", "customer=47110"):
        (box := browser.find_element(By.NAME, "containing")).clear()
        box.send_keys(text)
        browser.press("Search")
        browser.shows("#jobs", f"({text.strip()})")
        wait_for(lambda: browser.text("#matches") == "1 job")
    browser.back()
    browser.shows("#jobs", "(customer=4711)")
    typed = "return document.forms.search.containing.value.trim()"
    wait_for(lambda: browser.execute_script(typed) == "customer=4711")
    browser.press("customer:4711")
    wait_for(lambda: "tag=customer" in browser.current_url)
    assert browser.text("#matches") == "1 job"
    assert browser.execute_script(OVERFLOWING) == []
