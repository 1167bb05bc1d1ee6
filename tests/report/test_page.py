"""The page, driven in headless Chromium. It is found on PATH, or where $CHROMIUM points."""

import io
import itertools
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from results import CHECKS, HOSTILE, MAKERS, make

import nnvitals as nv
from nnvitals.report.pictures.model import ALPHA_LEGEND
from nnvitals.report.pictures.palette import PALETTE, SERIES
from nnvitals.terminal import plain

PHONE = {"width": 360, "height": 740}
OPEN_EVERY_ROW = """() => [...document.querySelectorAll("tbody tr")].map((row) => {
    row.click();
    const detail = document.querySelector("dialog[open]");
    const fits = detail.scrollWidth <= detail.clientWidth;
    return [detail.querySelector("h2").textContent, fits];
})"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "Install Chromium, or set CHROMIUM to the path of Chromium or Chrome."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Open a result's page. Any message on the console, or any further request, fails the test."""
    file, trouble, pages = tmp_path / "report.html", [], []

    def visit(result, **options):
        nv.save(result, file)
        pages.append(page := browser.new_page(**options))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda sent: sent.url == file.as_uri() or trouble.append(sent.url))
        page.goto(file.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert trouble == []


def shown(page):
    return page.locator("tbody tr:visible th").all_text_contents()


def test_it_sorts_filters_and_opens_a_layer(visit):
    result = make("analysis")
    page, layers = visit(result), result.layers
    assert shown(page) == [layer.name for layer in layers]

    by_alpha = [one.name for one in sorted(layers, key=lambda one: one.alpha or np.inf)][:-1]
    heading = page.get_by_role("button", name="alpha").first
    heading.click()
    assert shown(page) == [*by_alpha, "dead"]
    heading.click()
    assert shown(page) == [*reversed(by_alpha), "dead"]

    page.get_by_label("Filter by verdict").select_option("unmeasurable")
    assert shown(page) == ["dead"]
    page.get_by_label("Filter by verdict").select_option("")
    page.get_by_label("Filter by name").fill("H.3. attn")
    assert sorted(shown(page)) == ["h.3.attn.out", "h.3.attn.q"]
    expect(page.locator("#count")).to_have_text("2 of 32 layers")

    page.locator("tbody tr", has_text="h.3.attn.q").click()
    [layer] = [one for one in layers if one.name == "h.3.attn.q"]
    detail = page.get_by_role("dialog", name=layer.name)
    expect(detail.get_by_role("img")).to_have_count(4)
    for words in (layer.explanation, f"alpha = {layer.alpha:.2f}", f"distance, {layer.D:.3f}"):
        expect(detail).to_contain_text(words)


def test_the_table_works_by_keyboard(visit):
    page = visit(make("analysis"))
    press, names = page.keyboard.press, shown(page)
    page.get_by_label("Filter by verdict").focus()
    for key in ["Tab", "Enter"]:  # the first heading: by position, now descending
        press(key)
    assert shown(page) == names[::-1]
    for key in ["Tab"] * page.locator("thead th").count() + ["ArrowDown", "Enter"]:
        press(key)
    expect(page.locator("dialog h2")).to_have_text(names[-2])
    for key in ["ArrowRight", "Escape"]:
        press(key)
    expect(page.locator("tbody :focus")).to_have_text(names[-3])
    press("End")
    expect(page.locator("tbody :focus")).to_have_text(names[0])
    press("Tab")  # one stop for all the rows
    expect(page.locator("summary:focus")).to_contain_text("vector or scalar")


def test_a_point_lies_at_its_alpha_and_opens_its_layer(visit):
    """The place is worked out from the lines at 2 and 6, and from the axis's own labels."""
    source = make("analysis").layers[-1]
    layers = [replace(source, name=f"l{a}", alpha=a, alpha_low=a, alpha_high=a) for a in (5, 3, 4)]
    page = visit(replace(make("analysis"), layers=tuple(layers)))
    chart = page.get_by_role("img", name="Alpha against depth")
    chart.scroll_into_view_if_needed()
    two, six = (
        box["y"] + box["height"] / 2
        for box in (line.bounding_box() for line in chart.locator(".level").all())
    )
    label = chart.locator("text[text-anchor=middle]", has_text="2").bounding_box()
    x, y = label["x"] + label["width"] / 2, two + (six - two) / 4
    page.mouse.move(x, y)
    ring = chart.locator(".chosen").bounding_box()
    assert (ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2) == pytest.approx(
        (x, y), abs=1.5
    )
    page.mouse.click(x, y)
    expect(page.locator("dialog h2")).to_have_text("l3")


def test_a_cell_of_the_map_opens_its_layer(visit):
    page = visit(make("comparison"))
    page.locator(".cell").nth(5).click()
    expect(page.locator("dialog h2")).to_have_text("h.1.mlp.up")


@pytest.mark.parametrize("kind", [*MAKERS, *CHECKS])
def test_every_row_opens_and_all_of_it_fits_a_phone(visit, kind):
    result = make(kind)
    page = visit(result, viewport=PHONE, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    rows = result.arguments if kind in CHECKS else result.layers
    assert page.evaluate(OPEN_EVERY_ROW) == [[plain(row.name), True] for row in rows]


def test_names_stay_text(visit):
    page = visit(make("hostile analysis"))
    page.evaluate(OPEN_EVERY_ROW)
    assert page.evaluate("[window.ran, document.scripts.length, document.images.length]") == [
        None,
        2,
        0,
    ]
    assert page.locator("h1").text_content() == HOSTILE[0]
    assert set(map(plain, HOSTILE)) < set(shown(page))
    assert set(map(plain, HOSTILE)) < set(page.locator("header .note").all_text_contents())
    assert HOSTILE[0] in page.locator(".listing").text_content()


def test_the_finding_and_the_table_need_no_script(visit):
    result = make("analysis")
    page = visit(result, java_script_enabled=False)
    usual = result.summary.verdicts["well-trained"]
    assert str(usual) in page.locator(".finding").inner_text()
    assert {"dead", "fresh"} <= set(page.locator(".looks button").all_text_contents())
    assert len(shown(page)) == 32
    assert "h.0.bias" in page.locator(".listing").inner_text()


def test_a_thousand_layers_take_under_ten_megabytes(visit, tmp_path):
    result = nv.analyze(np.random.default_rng(0).standard_t(3, (512, 512)))
    names = [f"model.layers.{i // 8}.self_attn.part_{i % 8}_proj" for i in range(1000)]
    page = visit(replace(result, layers=tuple(replace(result.layers[0], name=n) for n in names)))
    assert (tmp_path / "report.html").stat().st_size < 10e6
    page.get_by_label("Filter by name").fill(names[-1])
    assert shown(page) == names[-1:]


def cielab(srgb):
    linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
    to_xyz = np.array(
        [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    )
    x, y, z = np.cbrt(linear @ to_xyz.T / to_xyz.sum(axis=1)).T
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=1)


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_colour_blind_readers_can_tell_the_colours_apart(browser, theme):
    """Chromium simulates the vision. A distance of about 2 is the least that can be seen."""
    page = browser.new_page(viewport={"width": 10 * len(PALETTE), "height": 10})
    style = "flex: 1; height: 10px; background:"
    swatches = "".join(f'<i style="{style}{getattr(c, theme)}"></i>' for c in PALETTE.values())
    page.set_content(f'<body style="margin: 0; display: flex">{swatches}</body>')
    session, seen, too_close = page.context.new_cdp_session(page), set(), []
    for vision in ("none", "protanopia", "deuteranopia", "tritanopia"):
        session.send("Emulation.setEmulatedVisionDeficiency", {"type": vision})
        pixels = np.asarray(Image.open(io.BytesIO(page.screenshot())))[5, 5::10, :3]
        seen.add(pixels.tobytes())
        lab = dict(zip(PALETTE, cielab(pixels / 255), strict=True))
        for together in ALPHA_LEGEND, SERIES, ("blue", "red", "amber", "grey"):
            for a, b in itertools.combinations(together, 2):
                if (distance := np.linalg.norm(lab[a] - lab[b])) < 10:
                    too_close.append((vision, a, b, round(distance)))
    page.close()
    assert (len(seen), too_close) == (4, [])
