"""Opens ranksim's pages in headless Chromium, and works their controls.

Exits with 77, to be skipped, without Chromium, its driver or Selenium, unless RANKSIM_SKIP_NOTHING
is set. Usage: page_test.py WRITE_PAGES [UNITTEST ARGUMENTS]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def skip(missing):
    print(f"there is no {missing}; Debian has chromium, chromium-driver and python3-selenium")
    sys.exit(1 if os.environ.get("RANKSIM_SKIP_NOTHING") else 77)


try:
    from selenium import webdriver
    from selenium.webdriver import ActionChains, Keys
    from selenium.webdriver.chrome.service import Service
    from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
except ImportError:
    skip("Selenium")

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,900",
]
HOSTILE = "</script><img src=x onerror=alert(1)><!--\"'&amp;\\\ufffd\ufffd"

# A scroll is reported in the next frame, and painted in the one after.
SETTLE = """
const done = arguments[0];
const frames = (count) => count ? requestAnimationFrame(() => frames(count - 1)) : done();
frames(3);
"""
COUNT_PIXELS = """
const canvas = document.getElementById("plot");
const copy = new OffscreenCanvas(canvas.width, canvas.height);
const probe = copy.getContext("2d", {willReadFrequently: true});
probe.drawImage(canvas, 0, 0);
const read = (...size) => new Uint32Array(probe.getImageData(0, 0, ...size).data.buffer);
const [top, height] = arguments[1] ?? [0, canvas.height];
const pixels = read(canvas.width, top + height).slice(top * canvas.width);
probe.fillStyle = getComputedStyle(canvas).getPropertyValue(arguments[0]);
probe.fillRect(0, 0, 1, 1);
const [wanted] = read(1, 1);
return pixels.filter((pixel) => pixel === wanted).length;
"""
# From the canvas's centre to the middle of a span.
FIND_SPAN = """
const [rank, name] = arguments;
const span = rows[rank].spans.find((each) => each.name === name);
const [top, height] = view.bandOf(span);
const x = (view.xOf(span.begin) + view.xOf(span.end)) / 2;
return [x - view.width / 2, top + height / 2 - view.height / 2].map(Math.round);
"""


class Page(unittest.TestCase):
    writer = ""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        subprocess.run([cls.writer, cls.folder], check=True)
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        service = Service(shutil.which("chromedriver"))
        cls.browser = webdriver.Chrome(service=service, options=options)
        cls.addClassCleanup(cls.browser.quit)

    def setUp(self):
        self.opened = []
        self.browser.get("about:blank")
        self.use_scheme("light")
        for log in ("browser", "performance"):
            self.browser.get_log(log)

    def tearDown(self):
        """No page logs anything, or asks for anything but itself."""
        self.assertEqual(self.browser.get_log("browser"), [])
        log = self.browser.get_log("performance")
        messages = [json.loads(entry["message"])["message"] for entry in log]
        requests = [each for each in messages if each["method"] == "Network.requestWillBeSent"]
        self.assertEqual([each["params"]["request"]["url"] for each in requests], self.opened)

    def open(self, name):
        self.opened.append((self.folder / f"{name}.html").as_uri())
        self.browser.get(self.opened[-1])

    def use_scheme(self, scheme):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})

    def find(self, selector):
        self.browser.execute_async_script(SETTLE)
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        found = self.browser.find_elements("css selector", selector)
        return [each.get_property("textContent") for each in found]

    def in_sight(self, *names):
        shown = self.find("#range")
        return tuple(float(shown.get_attribute(f"data-{name}")) for name in names)

    def times(self):
        return self.in_sight("from", "to")

    def length(self):
        begin, end = self.times()
        return end - begin

    def ranks(self):
        first, last = self.in_sight("first-rank", "last-rank")
        return range(int(first), int(last) + 1)

    def pixels(self, colour, band=None):
        self.find("#plot")
        return self.browser.execute_script(COUNT_PIXELS, f"--{colour}", band)

    def value(self, expression):
        self.find("#plot")
        return self.browser.execute_script(f"return {expression}")

    def band_of(self, rank):
        band = self.value(f"view.bandOf({{rank: {rank}, lane: rows[{rank}].workLanes[0]}})")
        return [round(each) for each in band]

    def is_on_screen(self, selector):
        box = self.value(f"document.querySelector('{selector}').getBoundingClientRect()")
        return box["top"] >= 0 and box["bottom"] <= self.value("innerHeight") + 1

    def point_at(self, rank, name):
        plot = self.find("#plot")
        x, y = self.browser.execute_script(FIND_SPAN, rank, name)
        return ActionChains(self.browser, duration=0).move_to_element_with_offset(plot, x, y)

    def wheel(self, x, amount):
        origin = ScrollOrigin.from_element(self.find("#plot"), x, 0)
        ActionChains(self.browser).scroll_from_origin(origin, 0, amount).perform()

    def drag(self, right, down):
        chain = ActionChains(self.browser, duration=0)
        chain.drag_and_drop_by_offset(self.find("#plot"), right, down).perform()

    def test_the_finding_is_on_top(self):
        self.open("crash")
        finding = self.find("#findings")
        for part in ("rank_lost", "rank 3 crashed", "ranks 0-2, 4-7", "world().all_reduce(grad"):
            self.assertIn(part, finding.text)
        self.assertLess(finding.location["y"], self.find("#timeline").location["y"])
        self.assertEqual(self.texts(".node .name"), ["ranks 0-2, 4-7", "rank 3 · culprit"])
        self.assertEqual(len(self.texts(".edge")), 1)
        for colour in ("compute", "collective", "failed", "unfinished", "fault", "cause"):
            self.assertGreater(self.pixels(colour), 200, colour)

    def test_buttons_zoom(self):
        self.open("crash")
        whole = self.times()
        self.find("#zoom-in").click()
        closer = self.length()
        self.assertLess(closer, 0.7 * whole[1])
        self.find("#zoom-in").click()
        self.find("#zoom-out").click()
        self.assertAlmostEqual(self.length(), closer, delta=1)
        self.find("#zoom-all").click()
        self.assertEqual(self.times(), whole)

    def test_the_wheel_zooms_at_the_pointer_and_a_drag_pans(self):
        self.open("crash")
        whole = self.length()
        self.wheel(400, -500)
        length, (begin, _) = self.length(), self.times()
        self.assertLess(length, whole / 2)
        self.assertGreater(begin, whole / 2)
        self.drag(200, 0)
        self.assertLess(self.times()[0], begin - length / 10)
        self.assertAlmostEqual(self.length(), length, delta=1)

    def test_keys_zoom_pan_and_step(self):
        self.open("crash")
        whole = self.times()
        self.find("#plot").send_keys("+++")
        begin, _ = self.times()
        self.assertGreater(begin, 0)
        self.find("#plot").send_keys(Keys.ARROW_RIGHT)
        self.assertGreater(self.times()[0], begin)
        self.find("#plot").send_keys("0", Keys.ESCAPE, "nn")
        self.assertEqual(self.times(), whole)
        self.assertEqual(self.texts("#details .name"), ["compute"])

    def test_a_span_tells_its_line_and_its_event(self):
        self.open("crash")
        self.point_at(5, "all_reduce #2 on world").perform()
        self.assertIn("all_reduce #2 on world", self.find("#tip").text)
        self.point_at(1, "compute").click().perform()
        details = self.find("#details").text
        self.assertRegex(details, r"compute rank 1 .* for 100 µs")
        self.assertRegex(details, r"subjects\.cpp:\d+\s*self\.compute\(100us\);")
        self.assertRegex(details, r"(?s)events (\d+) to \d+.*--stop-at \1$")

    def test_flows_come_and_go(self):
        self.open("passing")
        self.assertTrue(self.find("#flows").is_selected())
        crossed = self.pixels("collective")
        self.find("#flows").click()
        self.assertGreater(self.pixels("collective"), crossed)

    def test_a_timeout_leaves_room_for_the_work_before_it(self):
        self.open("hang")
        self.assertGreater(self.length(), 600e9)
        self.assertGreater(self.pixels("compute"), 10_000)
        self.find("#squeeze").click()
        self.assertLess(self.pixels("compute"), 1000)

    def test_1024_ranks_can_be_got_around(self):
        self.open("hang")
        self.assertIn(700, self.ranks())
        self.assertLess(len(self.ranks()), 40)
        self.assertLess(len(self.texts("*")), 300)
        self.find("#to-rank").send_keys("1023")
        self.assertIn(1023, self.ranks())
        self.assertIn("rank 1023", self.find("#details").text)
        self.drag(0, 150)
        self.assertNotIn(1023, self.ranks())
        self.find(".node:not(.culprit)").click()
        self.assertIn(0, self.ranks())
        self.find("#to-cause").click()
        self.assertIn(700, self.ranks())
        self.assertIn("hung rank 700", self.find("#details").text)
        begin, end = self.times()
        self.assertTrue(1e6 < begin < 2e6 and end > 600e9, (begin, end))
        self.find("#fit").click()
        self.assertEqual(self.ranks(), range(1024))
        self.assertGreater(self.pixels("failed"), 10_000)

    def test_colours_are_in_the_proportions_of_the_time(self):
        self.open("pipeline")
        self.value("pen.fillText = () => {}, paint()")  # Letters hide the colour under them.
        for zooms in range(7):
            for rank in (1, 2):
                with self.subTest(zooms=zooms, rank=rank):
                    colours = ("compute", "transfer", "collective")
                    painted = [self.pixels(colour, self.band_of(rank)) for colour in colours]
                    begin, end = self.times()
                    spans = self.value(f"rows[{rank}].spans.map((s) => [s.kind, s.begin, s.end])")
                    computing = sum(
                        max(0, min(to, end) - max(start, begin))
                        for kind, start, to in spans
                        if kind == "compute"
                    )
                    share = computing / (end - begin)
                    self.assertAlmostEqual(painted[0] / sum(painted), share, delta=0.03)
            self.find("#plot").send_keys("++")

    def test_a_slow_rank_shows_among_2048(self):
        self.open("slow")
        self.find("#fit").click()
        width = self.value("view.plotWidth")
        self.assertGreater(self.pixels("compute", self.band_of(1237)), 3 * width)
        self.assertLess(self.pixels("compute", self.band_of(1000)), 0.3 * width)

    def test_computing_is_not_squeezed(self):
        self.open("busy")
        self.assertFalse(self.find("#squeeze").is_enabled())

    def test_the_mark_is_at_the_cause(self):
        for name, words in [
            ("flip", "bit flipped on the way to rank 2 rank 1"),
            ("two", "divergence rank 33"),
            ("check", "failed check rank 0"),
        ]:
            with self.subTest(name):
                self.open(name)
                self.assertIn(words, self.find("#details").text)
                self.assertEqual(self.value("firstCause.onset"), self.value("view.selected.begin"))

    def test_a_restart_is_flagged_after_its_crash(self):
        self.open("late_restart")
        labels = self.value("labelsFor(flagsInSight()).map((each) => [each.left, each.flag.text])")
        words = [text.split()[0] for _, text in sorted(labels)]
        self.assertLess(words.index("crash:"), words.index("restart"))

    def test_the_hung_call_and_its_details_are_on_the_first_screen(self):
        self.open("late_hang")
        self.assertIn(20, self.ranks())
        self.assertGreater(self.pixels("unfinished"), 10_000)
        self.assertTrue(self.is_on_screen("#plot") and self.is_on_screen("#details"))

    def test_a_second_finding_shows_its_own_culprit(self):
        self.open("two")
        self.find("summary").click()
        self.assertIn("buffer_race rank 2", self.find("#details").text)
        self.assertIn(2, self.ranks())
        self.assertEqual(self.value("[...view.culprits]"), [2])

    def test_zooming_and_stepping_keep_the_selection_in_sight(self):
        self.open("crash")
        self.point_at(5, "compute").click().perform()
        for keys in ("+" * 8, *"n" * 6, *"p" * 6):
            self.browser.switch_to.active_element.send_keys(keys)
            begin, end = self.times()
            self.assertTrue(self.value(f"view.selected.end >= {begin}"))
            self.assertTrue(self.value(f"view.selected.begin <= {end}"))

    def test_the_rank_box_holds_any_rank_and_passes_keys_on(self):
        self.open("slow")
        self.find("#to-rank").send_keys("99999")
        self.assertEqual(self.find("#to-rank").get_property("value"), "2047")
        self.assertTrue(self.value("byId('to-rank').scrollWidth <= byId('to-rank').clientWidth"))
        before = self.find("#details").text
        self.find("#to-rank").send_keys("n")
        self.assertNotEqual(self.find("#details").text, before)

    def is_in_sight(self, span):
        frame = self.value(f"frameOf({span})")
        left, top, right, bottom = self.value("[GUTTER, HEAD, view.width, view.height]")
        return left < frame["left"] < right and top <= frame["top"] <= bottom - frame["height"]

    def test_each_stream_with_work_has_a_lane(self):
        self.open("streams")
        self.assertEqual(
            self.value("rows[1].streamLanes.map((l) => [l.name, l.spans.map((s) => s.name)])"),
            [
                [
                    "the default stream",
                    ["wait for load", "scale", "all_reduce #1 on world", "step"],
                ],
                ["stream 'copy'", ["load"]],
            ],
        )
        for colour in ("kernel", "stream_wait", "sync", "collective"):
            self.assertGreater(self.pixels(colour), 1000, colour)
        self.point_at(1, "scale").click().perform()
        details = self.find("#details").text
        self.assertRegex(details, r"scale rank 1 · the default stream .* 10 µs · queued for 30 µs")
        self.assertRegex(details, r'subjects\.cpp:\d+\s*main\.launch\(\{\.name = "scale"')

    def test_a_run_without_streams_has_no_room_for_them(self):
        self.open("crash")
        self.assertEqual(self.value("[GUTTER, ROW_HEIGHT]"), [84, 41])

    def test_the_sides_of_a_race_lead_to_each_other_and_to_the_finding(self):
        self.open("race")
        sides = ["produce (on stream 'side')", "consume (on the default stream)"]
        self.assertEqual(self.texts("#findings .side .link"), sides)
        self.assertEqual(self.texts("#details .name"), ["consume"])
        for side in (0, 1):
            span = f"firstCause.races[0][{side}]"
            self.assertTrue(self.is_in_sight(span))
            band = [round(each) for each in self.value(f"view.bandOf({span})")]
            self.assertGreater(self.pixels("cause", band), 150)
        self.find("#details .race .link").click()
        self.assertEqual(self.texts("#details .name"), ["produce"])
        self.assertEqual(self.texts("#details .race .link"), [sides[1], "the finding"])
        self.find("#details .race .link:last-of-type").click()
        self.assertEqual(self.browser.switch_to.active_element.text, sides[0])
        self.find("#findings .side:last-child .link").click()
        self.assertEqual(self.texts("#details .name"), ["consume"])

    def test_each_side_can_be_reached_among_40_streams(self):
        self.open("wide_race")
        self.assertEqual(self.value("rows[0].streamLanes.length"), 42)
        self.assertTrue(self.is_on_screen("#plot") and self.is_on_screen("#details"))
        for name in ("consume", "produce"):
            self.assertEqual(self.texts("#details .name"), [name])
            self.assertTrue(self.is_in_sight("view.selected"))
            self.find("#details .race .link").click()

    def test_the_host_can_be_the_side_of_a_race(self):
        self.open("host_race")
        self.point_at(0, "a fill").click().perform()
        self.assertIn("Races with a read (on the host)", self.find("#details").text)
        self.point_at(0, "a read").click().perform()
        self.assertIn("Races with a fill (on the default stream)", self.find("#details").text)

    def test_work_that_never_started_lies_below_its_stream(self):
        self.open("stuck_streams")
        lanes = self.value("rows[0].streamLanes.map((lane) => lane.name)")
        self.assertEqual(lanes[:2], ["stream 'comm'", "↳ queued"])
        self.assertGreater(self.pixels("queued"), 1000)
        for name in ("11 kernels", "last"):
            self.point_at(0, name).click().perform()
            self.assertEqual(self.texts("#details .name"), [name])

    def test_hostile_streams_and_kernels_stay_text(self):
        self.open("hostile_streams")
        self.assertEqual(self.texts("#details .name"), [HOSTILE])
        self.assertIn(f"{HOSTILE} (on the default stream)", self.texts("#details .race .link"))
        self.assertIn("stream '</script><img", self.texts("#findings .side .link")[1])
        self.assertEqual(self.texts("img"), [])

    def test_a_ring_of_1024_sends_is_one_box(self):
        self.open("ring")
        self.assertEqual(
            self.texts(".node text"),
            ["ranks 0-1023 · culprits", "wait in send to the next rank on world"],
        )
        self.assertEqual(len(self.texts(".edge")), 1)

    def test_a_cycle_has_an_arrow_each_way(self):
        self.open("cycle")
        self.assertEqual(self.texts(".node .name"), ["ranks 1-3", "rank 0 · culprit"])
        self.assertEqual(len(self.texts(".edge")), 2)

    def test_hostile_labels_stay_text(self):
        self.open("hostile")
        self.point_at(1, HOSTILE).click().move_by_offset(1, 0).perform()
        for selector in ("#title", "#description", "#details .name", "#tip .name"):
            self.assertEqual(self.find(selector).text, HOSTILE)
        self.assertIn(HOSTILE, self.browser.title)
        self.assertIn(HOSTILE, self.texts("#findings code"))
        self.assertIn(HOSTILE, self.texts("#graph title")[0])
        self.assertEqual(self.texts("img"), [])
        self.assertEqual(len(self.texts("script")), 2)

    def test_the_policy_refuses_markup_from_a_string(self):
        self.open("passing")
        script = "try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"
        self.assertEqual(self.browser.execute_script(script), "TypeError")
        self.browser.get_log("browser")

    def test_other_kinds_of_run(self):
        for name, finding in [
            ("passing", "no findings"),
            ("tcp", "no findings"),
            ("empty", "no findings"),
            ("restart", "restarted after rank_lost"),
        ]:
            with self.subTest(name):
                self.open(name)
                self.assertIn(finding, self.find("#findings").text)
                self.assertEqual(self.find("#to-cause").is_displayed(), name == "restart")
                self.assertFalse(self.find("#caveats").is_displayed())
                self.find("#plot").send_keys("+cn")
                self.assertGreater(self.length(), 0)

    def test_what_is_left_out_is_told(self):
        self.open("capped")
        self.assertIn("Left out: 2000 spans", self.find("#caveats").text)

    def test_the_canvas_follows_the_colour_scheme(self):
        self.open("crash")
        light = self.find("#findings").value_of_css_property("background-color")
        self.use_scheme("dark")
        self.assertNotEqual(self.find("#findings").value_of_css_property("background-color"), light)
        self.assertGreater(self.pixels("card"), 10_000)


if __name__ == "__main__":
    for program in ("chromium", "chromedriver"):
        if not shutil.which(program):
            skip(f"{program} on the PATH")
    Page.writer = sys.argv.pop(1)
    unittest.main()
