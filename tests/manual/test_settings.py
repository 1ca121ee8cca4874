import pytest

from cromwatch.errors import BadUsage
from cromwatch.settings import load_settings


def load(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return load_settings(tmp_path / "config.toml")


def test_the_environment_overrides_one_key_and_kubernetes_variables_are_not_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("CROMWATCH_CROMWELL__POLL_SECONDS", "5")
    for injected in ("CROMWATCH_PORT", "CROMWATCH_HTTP_PORT"):
        monkeypatch.setenv(injected, "tcp://127.0.0.1:8642")
    cromwell = load(tmp_path, '\ufeff[cromwell]\r\nurl = "http://a/"\r\npoll_seconds = 9').cromwell
    assert (cromwell.url, cromwell.poll_seconds) == ("http://a", 5)


def test_a_secret_comes_from_its_file_and_is_never_shown(tmp_path):
    (tmp_path / "secret").write_text("hunter2\n")
    settings = load(tmp_path, f'[http]\ntoken_file = "{tmp_path}/secret"')
    assert settings.http.token.get_secret_value() == "hunter2"
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[cromwell]\npol_seconds = 1", "did you mean cromwell.poll_seconds"),
        ('[cromwell]\nurl = "localhost:8000"', "must be an http or https address"),
        ('[cromwell]\nurl = "http://me:hunter2@host"', "must hold no credentials"),
        ('[alerts]\nslack_url = "hunter2"', "alerts.slack_url"),
        ('[http]\ntoken_file = "/nowhere"', "cannot read token_file"),
        ('[http]\ntokn_file = "/nowhere"', "did you mean http.token_file"),
        ('[http]\ntoken_file = "~no-such-user/token"', "cannot read token_file"),
        ("[cromwell]\npoll_seconds = inf", "cromwell.poll_seconds: Input should be a finite number"),
        ("[cromwell", "not valid UTF-8 TOML"),
    ],
)
def test_mistakes_are_named_without_their_values(tmp_path, text, words):
    with pytest.raises(BadUsage, match=words) as caught:
        load(tmp_path, text)
    assert "hunter2" not in str(caught.value)


def test_a_misspelt_section_in_the_environment_is_an_error(monkeypatch):
    monkeypatch.setenv("CROMWATCH_CROMWEL__URL", "http://a")
    with pytest.raises(BadUsage, match="did you mean cromwell"):
        load_settings()


def test_a_key_with_one_underscore_too_few_is_an_error_unless_the_real_one_is_set(monkeypatch):
    monkeypatch.setenv("CROMWATCH_HTTP_TOKEN", "hunter2")
    with pytest.raises(BadUsage, match=r"unknown key \(did you mean CROMWATCH_HTTP__TOKEN\?\)$"):
        load_settings()
    monkeypatch.setenv("CROMWATCH_HTTP__TOKEN", "other")
    assert load_settings().http.token.get_secret_value() == "other"


def test_paths_may_start_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ca.pem").touch()
    settings = load(
        tmp_path, 'data_dir = "~/data"\ncromwell.ca_file = "~/ca.pem"\nscheduler.lsf_log_dir = "~"'
    )
    assert (settings.data_dir, settings.cromwell.ca_file, settings.scheduler.lsf_log_dir) == (
        tmp_path / "data",
        tmp_path / "ca.pem",
        tmp_path,
    )
