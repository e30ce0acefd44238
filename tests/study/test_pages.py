"""The study's pages, in a real browser."""

import re
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import BOOK_PIZZA, BOOKING_GOAL, read_table_cells
from playwright.sync_api import expect
from study_client import read_study, start_study, write_goals
from werkzeug.serving import make_server

from convlab_bpl.study import session

MARKUP = "=1+1 <img src=x onerror=document.title='ran'>"


@contextmanager
def serve_app(app):
    """Serve `app` on loopback in a thread. Yield its URL."""
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


@pytest.fixture
def study(page, tmp_path):
    """Open a study of the rule policy in `page`. Yield its `StudyFile`."""
    with serve_app(start_study(tmp_path, goals=write_goals(tmp_path, [BOOKING_GOAL]))) as url:
        page.goto(url)
        yield read_study(tmp_path)


@pytest.fixture
def serve_study(cli, monkeypatch):
    """Return a function that runs the study command in this process, and serves its app."""
    apps = []
    monkeypatch.setattr("convlab_bpl.server.http.run_server", lambda app, _: apps.append(app))

    def run_command(*arguments):
        assert cli("study", *arguments, "--nlu", "rules")[0] == 0
        return serve_app(apps.pop())

    return run_command


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def submit_message(page, text):
    page.get_by_label("Your message").fill(text)
    click_button(page, "Send")


def send_message(page, text, turn_count):
    submit_message(page, text)
    expect(page.locator("#turns .system")).to_have_count(turn_count)


def confirm_booking(page, text, turn_count):
    send_message(page, text, turn_count)
    send_message(page, "yes", turn_count + 1)


def submit_rating(page):
    click_button(page, "Give up")
    page.get_by_label("2", exact=True).check()
    click_button(page, "Submit")


def drop_response(route):
    route.fetch()
    route.abort()


def test_page_displays_bookings_and_message_limit(page, study, monkeypatch):
    monkeypatch.setattr(session, "EXTRA_MESSAGES", 6)
    monkeypatch.setattr(session, "MESSAGES_PER_SLOT", 0)
    bookings = page.locator("#bookings li")
    confirm_booking(page, BOOK_PIZZA, 1)
    expect(bookings).to_contain_text(["Monday"])
    expect(page.get_by_text("You can send 4 more messages.")).to_be_visible()
    confirm_booking(page, "restaurant-inform(day=friday)", 3)
    expect(bookings).to_have_text([re.compile("Pizza Hut.*Friday.*Reference")])
    confirm_booking(page, "restaurant-cancel()", 5)
    expect(bookings).to_have_count(0)
    expect(page.get_by_text("You have sent all your messages. Please rate it.")).to_be_visible()
    expect(page.get_by_role("button", name="Submit")).to_be_visible()


def test_draft_and_form_fields_survive_reload(page, study):
    paused_routes, message_input = [], page.get_by_label("Your message")
    page.route("**/say", lambda route: paused_routes.append(route), times=1)
    submit_message(page, BOOK_PIZZA)
    expect(page.get_by_text("Waiting for the reply")).to_be_visible()
    page.keyboard.type("and the\n")
    paused_routes[0].continue_()
    expect(page.locator("#turns .system")).to_have_count(1)
    page.keyboard.type(" pho")
    page.reload()
    expect(message_input).to_have_value("and the pho")
    click_button(page, "I am done")
    click_button(page, "Back to the dialogue")
    expect(message_input).to_be_visible()
    click_button(page, "Give up")
    page.get_by_label("2", exact=True).check()
    page.locator("#rating").get_by_label("Comment").fill("slow")
    page.reload()
    click_button(page, "Submit")
    click_button(page, "Next goal")
    expect(message_input).to_be_visible()
    expect(message_input).to_have_value("")
    [answer] = study.get_answers()
    assert [answer[key] for key in ("gave_up", "score", "comment")] == [True, 2, "slow"]
    assert len(answer["turns"]) == 1


def test_page_recovers_from_dropped_response_and_refused_message(page, study):
    for turn_count, recover in enumerate((lambda: click_button(page, "Try again"), page.reload), 1):
        page.route("**/say", drop_response, times=1)
        submit_message(page, BOOK_PIZZA)
        expect(page.get_by_text("No reply has come")).to_be_visible()
        recover()
        expect(page.locator("#turns .system")).to_have_count(turn_count)
    submit_message(page, "hotell-inform(area=north)")
    expect(page.get_by_role("status")).to_contain_text("Did you mean 'hotel'")
    expect(page.get_by_label("Your message")).to_have_value("hotell-inform(area=north)")
    page.route("**/trial", lambda route: route.abort(), times=1)
    submit_rating(page)
    click_button(page, "Next goal")
    expect(page.get_by_role("status")).to_contain_text("That did not work")
    click_button(page, "Try again")
    send_message(page, BOOK_PIZZA, 1)
    assert [len(answer["turns"]) for answer in study.get_answers()] == [2]


def test_stale_tab_reloads_trial(page, study):
    expect(page.get_by_label("Your message")).to_be_visible()
    (stale_page := page.context.new_page()).goto(page.url)
    expect(stale_page.get_by_label("Your message")).to_be_visible()
    send_message(page, BOOK_PIZZA, 1)
    send_message(stale_page, "hello", 1)
    expect(stale_page.get_by_role("status")).to_contain_text("gone on in another tab")
    expect(stale_page.get_by_label("Your message")).to_have_value("hello")
    submit_rating(page)
    expect(page.get_by_role("status")).to_contain_text("your answer is saved")
    submit_rating(stale_page)
    expect(stale_page.get_by_role("status")).to_contain_text("saved earlier")
    assert [len(answer["turns"]) for answer in study.get_answers()] == [1]


def test_failed_submit_keeps_focus_and_retries_with_the_edited_form(page, study):
    send_message(page, "hello", 1)
    page.route("**/answer", lambda route: route.abort(), times=1)
    submit_rating(page)
    expect(page.get_by_role("status")).to_contain_text("the server did not answer")
    expect(page.get_by_role("button", name="Submit")).to_be_focused()
    assert study.get_answers() == []
    page.get_by_label("3", exact=True).check()
    click_button(page, "Try again")
    expect(page.get_by_role("status")).to_contain_text("your answer is saved")
    assert [answer["score"] for answer in study.get_answers()] == [3]


def test_blank_message_is_not_sent_and_goodbye_keeps_the_input(page, study):
    submit_message(page, "   ")
    send_message(page, "goodbye", 1)
    expect(page.get_by_text("You said goodbye")).to_be_visible()
    send_message(page, BOOK_PIZZA, 2)
    expect(page.get_by_text("You said goodbye")).to_be_hidden()
    assert sum(response.url.endswith("/say") for response in page.responses) == 2


@pytest.mark.parametrize(
    "script",
    [
        "Object.defineProperty(window, 'localStorage', { get() { throw new DOMException(); } })",
        "Storage.prototype.setItem = () => { throw new DOMException(); }",
    ],
    ids=["blocked", "full"],
)
def test_unusable_storage_shows_a_message(page, study, script):
    page.add_init_script(script)
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("needs your browser's storage")


def test_page_displays_help_when_script_is_refused(page, study):
    page.route("**/study.js", lambda route: route.fulfill(status=401))  # as with blocked cookies
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("allow JavaScript and cookies")


def assert_policy_is_hidden(page, trained):
    received = " ".join(
        f"{response.url} {response.all_headers()} {response.text()}" for response in page.responses
    )
    assert "Dialogue study" in received
    assert not any(
        word in received for word in ("bpl-ppo", "rule", 'random"', str(trained), 'policy"')
    )


def test_talk_mode_stores_ratings_and_escapes_markup(page, trained, cli, serve_study):
    with serve_study(trained, "rule", "--out", "answers", "--domains", 1) as url:
        page.goto(url)
        for ending, score in (("I am done", "4"), ("Give up", "2")):
            for turn_count, text in enumerate(("What is the phone number of prezzo?", MARKUP), 1):
                page.get_by_label("Your message").fill(text)
                page.get_by_role("button", name="Send").click()
                expect(page.locator("#turns .system")).to_have_count(turn_count)
            expect(page.locator("#turns")).to_contain_text("01799521260")
            expect(page.locator("#turns .user").last).to_have_text(MARKUP)
            page.get_by_role("button", name=ending).click()
            if ending == "I am done":
                page.get_by_label("Yes").check()
            page.get_by_label(score, exact=True).check()
            page.locator("#rating").get_by_label("Comment").fill(MARKUP + " long" * 100)
            page.get_by_role("button", name="Submit").click()
            click_button(page, "Next goal")
            expect(page.get_by_label("Your message")).to_be_visible()
            expect(page.locator("#turns .user")).to_have_count(0)
        assert page.title() == "Dialogue study"
        assert_policy_is_hidden(page, trained)
    assert cli("report", "answers")[0] == 0
    cells = read_table_cells("answers")
    assert sorted(text for _, column, text in cells if column == "score") == ["2.00", "4.00"]
    assert sorted(text for _, column, text in cells if column == "gave up") == ["0", "1"]
    assert ("rule", "comment", "'" + MARKUP + " long" * 100) in cells
    page.goto(Path("answers/report/report.html").resolve().as_uri())
    page.set_viewport_size({"width": 390, "height": 800})
    expect(comments := page.get_by_role("cell", name=MARKUP)).to_have_count(2)
    assert all(
        box["x"] + box["width"] <= 390 for box in (cell.bounding_box() for cell in comments.all())
    )


def test_compare_mode_stores_preference(page, trained, serve_study):
    with serve_study(trained, "random", "--mode", "compare", "--out", "answers") as url:
        page.goto(url)
        expect(page.locator(".pair")).to_contain_text("Goodbye.")
        expect(page.get_by_text("Read the goal and both dialogues")).to_be_visible()
        expect(page.get_by_role("heading", name="the simulated user was told")).to_be_visible()
        for side, name in zip(page.locator(".pair .dialogue").all(), "AB", strict=True):
            assert side.locator("b").all_inner_texts()[:2] == ["User", f"System {name}"]
        page.locator("[name=quality][value=left]").check()
        page.locator("[name=success][value=draw]").check()
        page.get_by_role("button", name="Submit").click()
        expect(page.get_by_role("status")).to_contain_text("your answer is saved")
        expect(page.locator("form:visible")).to_have_count(0)
        expect(page.get_by_role("button", name="Next goal")).to_be_focused()
        click_button(page, "Next goal")
        expect(page.get_by_role("button", name="Submit")).to_be_enabled()
        expect(page.get_by_role("status")).to_be_empty()
        expect(page.locator("#preference :checked")).to_have_count(0)
        assert_policy_is_hidden(page, trained)
    [answer] = read_study(Path("answers")).get_answers()
    assert (answer["method"], answer["success"]) == ("random", "draw")
