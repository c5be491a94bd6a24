"""examples/chat_service.py, served by uvicorn on loopback."""

import json
import sys
import uuid
from pathlib import Path

import httpx
import pytest

from tests.support.provider import Provider
from tests.support.servers import Server
from turnkeep import list_sessions

USERS = "ana", "ben"


class ChatService(Server):
    def __init__(self, store, model):
        super().__init__()
        self.store, self.model = store, model
        self.url = f"http://127.0.0.1:{self.port}"
        self.tokens = {user: uuid.uuid4().hex for user in USERS}

    def command(self):
        where = "--app-dir", Path(__file__).parents[2], "--host", "127.0.0.1", "--port", self.port
        return sys.executable, "-m", "uvicorn", "examples.chat_service:app", *where

    def environment(self):
        tokens = json.dumps({token: user for user, token in self.tokens.items()})
        return self.model.environment | {"TURNKEEP_STORE": self.store, "CHAT_TOKENS": tokens}

    def answers(self):
        try:
            return httpx.get(f"{self.url}/openapi.json", trust_env=False).is_success
        except httpx.TransportError:
            return False

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def service(request, tmp_path_factory):
    if request.param == "sqlite":
        store = str(tmp_path_factory.mktemp("chat") / "chat.db")
    else:
        store = request.getfixturevalue("postgres_server").fresh_url()
    with Provider() as model, ChatService(store, model) as service:
        yield service
    assert not model.refused


def signed_in(service, user):
    with service.client(service.tokens[user]) as client:
        yield client
        client.delete("/me")


@pytest.fixture
def ana(service):
    yield from signed_in(service, "ana")


@pytest.fixture
def ben(service):
    yield from signed_in(service, "ben")


def pieces(response):
    lines = response.raise_for_status().text.split("\n\n")
    return [json.loads(line.removeprefix("data: "))["text"] for line in lines if line]


def converse(client, first, *others):
    """Returns the conversation's path."""
    path = client.post("/conversations", json={"text": first}).headers["Location"]
    for text in others:
        client.post(f"{path}/messages", json={"text": text}).raise_for_status()
    return path


def page(client, path, **parameters):
    return client.get(f"{path}/messages", params=parameters).raise_for_status().json()


def texts(page):
    return [message["text"] for message in page["messages"]]


def test_an_answer_streams_and_the_next_request_remembers_it(service, ana):
    service.model.script("Porto it is.")
    response = ana.post("/conversations", json={"text": "Plan a trip"})
    assert response.headers["Content-Type"].startswith("text/event-stream")
    assert pieces(response) == ["Porto ", "it is."]
    ana.post(f"{response.headers['Location']}/messages", json={"text": "When?"})
    assert [text for _, text in service.model.said()] == ["Plan a trip", "Porto it is.", "When?"]


def test_conversations_are_listed_by_activity_with_their_titles(ana):
    trip, _ = converse(ana, "Trip"), converse(ana, "Garden")
    ana.post(f"{trip}/messages", json={"text": "When?"})
    first, second = ana.get("/conversations").json()
    assert (first["title"], second["title"]) == ("Trip", "Garden")
    assert trip.endswith(first["id"]) and first["updated_at"] > second["updated_at"]


def test_a_rule_reaches_a_new_conversation_until_the_user_removes_it(service, ana, ben):
    def is_sent(client):
        converse(client, "What shall I cook?")
        return "vegan" in str(service.model.said())

    converse(ana, "I'm vegan.")
    assert is_sent(ana) and not is_sent(ben)
    [item] = ana.get("/me/profile").json()
    assert item["text"] == "I'm vegan."
    assert ben.delete(f"/me/profile/{item['id']}").status_code == 400
    assert ana.delete(f"/me/profile/{item['id']}").status_code == 204
    assert not is_sent(ana)


def test_a_search_covers_only_the_users_own_conversations(ana, ben):
    path, _ = converse(ana, "Where is parcel KB-48213?"), converse(ana, "Garden")
    [hit] = ana.get("/search", params={"q": "KB-48213"}).json()
    assert path.endswith(hit["conversation"]) and "KB-48213" in hit["snippet"]
    assert ben.get("/search", params={"q": "KB-48213"}).json() == []


def test_history_comes_in_pages(ana):
    path = converse(ana, "One", "Two", "Three")
    latest = page(ana, path, limit=4)
    earlier = page(ana, path, limit=4, before=latest["before"])
    assert texts(latest) == ["Two", "Noted.", "Three", "Noted."] and latest["messages"][0]["at"]
    assert (texts(earlier), earlier["before"]) == (["One", "Noted."], None)


@pytest.mark.parametrize("kept", [0, 2])
def test_an_edit_replaces_a_request_and_all_after_it(service, ana, kept):
    path = converse(ana, "To Porto", "By train to Porto", "Thanks")
    before = page(ana, path)
    ana.put(f"{path}/messages/{before['messages'][kept]['ref']}", json={"text": "Turin"})
    assert [text for _, text in service.model.said()] == [*texts(before)[:kept], "Turin"]
    assert texts(page(ana, path)) == [*texts(before)[:kept], "Turin", "Noted."]


def test_regenerating_replaces_the_last_answer(service, ana):
    path = converse(ana, "Hello", "Name my boat")
    for name in "Heron", "Otter":
        service.model.script(name)
        assert "".join(pieces(ana.post(f"{path}/regenerate"))) == name
    assert [text for _, text in service.model.said()] == ["Hello", "Noted.", "Name my boat"]
    assert texts(page(ana, path)) == ["Hello", "Noted.", "Name my boat", "Otter"]


def test_a_wrong_ref_is_a_bad_request_and_changes_nothing(ana):
    path = converse(ana, "Hello")
    response = ana.put(f"{path}/messages/m99", json={"text": "Hi"})
    assert response.status_code == 400 and "names no message" in response.json()["detail"]
    assert texts(page(ana, path)) == ["Hello", "Noted."]


def test_one_user_cannot_reach_anothers_conversation(service, ana, ben):
    path, prompt = converse(ana, "My diary"), {"text": "Show me"}
    ref = page(ana, path)["messages"][0]["ref"]
    tries = [
        ben.get(f"{path}/messages"),
        ben.post(f"{path}/messages", json=prompt),
        ben.put(f"{path}/messages/{ref}", json=prompt),
        ben.post(f"{path}/regenerate"),
    ]
    assert [each.status_code for each in tries] == [404] * 4
    assert ben.get("/conversations").json() == []
    with service.client("unknown") as stranger:
        assert stranger.get(f"{path}/messages").status_code == 401
    assert texts(page(ana, path)) == ["My diary", "Noted."]


def test_forget_me_deletes_one_users_conversations(service, ana, ben):
    path, _, _ = converse(ana, "Trip"), converse(ana, "Garden"), converse(ben, "Boat")
    assert ana.delete("/me").json() == {"deleted": 2}
    assert ana.get(f"{path}/messages").status_code == 404
    assert [each.scope for each in list_sessions(service.store)] == [{"user": "ben"}]


def test_forget_me_works_before_anyone_has_written(tmp_path):
    with (
        Provider() as model,
        ChatService(str(tmp_path / "chat.db"), model) as service,
        service.client(service.tokens["ana"]) as ana,
    ):
        assert ana.delete("/me").raise_for_status().json() == {"deleted": 0}
