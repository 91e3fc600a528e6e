import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_utils.addresses import redacted, redacted_text
from icl_utils.errors import UserError


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("http://ann:HEAD@TAIL@host/sparql?apikey=KEY", "http://host/sparql?…"),
        (
            "https://TOKEN@host:1/a?default-graph-uri=urn:g&k=KEY#KEY",
            "https://host:1/a?default-graph-uri=urn:g&…",
        ),
        ("http://ann:HEAD/TAIL@host/sparql", "http://…"),
        ("http:/ann:it's@host/sparql", "http:/host/sparql"),
        ("tcp://127.0.0.1:8786", "tcp://127.0.0.1:8786"),
        ("org/model@step1", "org/model@step1"),
    ],
)
def test_an_address_loses_its_credentials_and_nothing_else(address, shown):
    assert redacted({"a": [address]}) == {"a": [shown]}
    assert redacted_text(f'x = "{address}" here') == f'x = "{shown}" here'
    assert str(UserError(f"No {address} here")) == f"No {shown} here"


@given(st.text("ab:@/?#&=% '\"\\", max_size=6), st.text("ab:@/?#&=% '\"\\", max_size=6))
def test_no_character_of_a_password_or_key_lets_any_of_it_through(before, after):
    secret = f"S{before}S{after}S"
    for address in (f"http://ann:{secret}@host/path", f"http://host/path?key={secret}"):
        assert "S" not in redacted(address)
