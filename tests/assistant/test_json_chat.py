"""`chat --json` with an NLU that prints, and with an invalid message."""

import io
import json

TABLE_SLOTS = {"people": "2", "day": "friday", "time": "18:00"}


class NoisyNLU:
    """Has no affirm act, prints, and finds a complete booking in every message."""

    def predict(self, utterance, context=()):
        print("loading")
        slots = {"Name": "Prezzo", "Day": "Friday", "People": "two", "Time": "18:00"}
        return [["Inform", "Restaurant", *pair] for pair in slots.items()]


def test_json_mode_with_external_nlu(cli, monkeypatch):
    lines = ["a table", "x" * 501, "yes please", "bye()", "cancel()", "/new", "affirm()"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    status, out, _ = cli("chat", "rule", "--json", "--nlu", f"{__name__}:NoisyNLU")
    proposal, error, booked, goodbye, cancellation, new = map(json.loads, out.splitlines())
    assert status == 0
    assert list(proposal) == ["text", "user_acts", "system_acts", "pending", "bookings", "ended"]
    booking = {"domain": "restaurant", "name": "prezzo", "slots": TABLE_SLOTS}
    assert proposal["user_acts"][0] == ["inform", "restaurant", "name", "prezzo"]
    assert proposal["pending"] == error["pending"] == {"action": "book"} | booking
    assert "500 characters" in error["text"] and error["bookings"] == []
    assert booked["bookings"] == [booking | {"reference": booked["text"][-11:-1]}]
    assert (booked["ended"], goodbye["ended"], cancellation["ended"]) == (False, True, False)
    assert cancellation["pending"]["action"] == "cancel"
    assert cancellation["bookings"] == booked["bookings"] and new["bookings"] == []
