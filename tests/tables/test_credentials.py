"""Against SeaweedFS, which checks signatures."""

from fetching import SMALL
from running import refusal, run


def test_credentials_profiles_roles_and_endpoints(sets, proxy, server, monkeypatch, tmp_path):
    def keys_with(*options, data="s3://data/tokens", **variables):
        proxy.requests.clear()
        run(
            "env",
            *(f"{name}={value}" for name, value in variables.items()),
            "ringside",
            "data",
            "check",
            data,
            *options,
        )
        return {request.access_key for request in proxy.requests if request.role is None}

    assert (
        "SIGNATURE_DOES_NOT_MATCH"
        in run("env", "AWS_SECRET_ACCESS_KEY=wrong", "ringside", "data", "check", "s3://data/tokens", status=2).stderr
    )
    public = server.upload(sets["tokens"], "public/tokens")
    assert keys_with("--no-sign-request", data=public) == keys_with(data=public, AWS_NO_SIGN_REQUEST="YES") == {None}
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert keys_with(data=public) == {None}
    assert "Check the credentials" in refusal("data", "check", "s3://data/tokens")

    (tmp_path / "credentials").write_text(
        f"[default]\naws_access_key_id = {server.key}\naws_secret_access_key = {server.secret}\n\n"
        f"[other]\naws_access_key_id={server.other_key}\naws_secret_access_key={server.other_secret}\n"
    )
    (tmp_path / "config").write_text(
        f"[profile other]\nservices = mine\nendpoint_url = http://127.0.0.1:1\n\n"
        f"[services mine]\ns3 =\n  endpoint_url = {proxy.url}\n\n"
        "[profile reader]\nrole_arn = arn:aws:iam::123456789012:role/reader\nsource_profile = other\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    assert keys_with() == {server.key}
    assert keys_with(AWS_PROFILE="other", AWS_ENDPOINT_URL="") == {server.other_key}
    assert keys_with(AWS_ENDPOINT_URL_S3=proxy.url, AWS_ENDPOINT_URL="http://127.0.0.1:1") == {server.key}
    assert keys_with(AWS_PROFILE="reader", AWS_ENDPOINT_URL_STS=proxy.url) == {server.key}
    assert {(one.role, one.access_key) for one in proxy.requests if one.role} == {
        ("arn:aws:iam::123456789012:role/reader", server.other_key)
    }
    assert (
        "no profile 'nobody'"
        in run("env", "AWS_PROFILE=nobody", "ringside", "data", "check", "s3://data/tokens", status=2).stderr
    )


def test_no_secret_is_written_anywhere(sets, proxy, server, tmp_path):
    outputs = [
        "--save",
        tmp_path / "report.json",
        "--log",
        tmp_path / "log",
        "--checkpoint",
        tmp_path / "saved",
        "--trace",
        tmp_path / "trace.json",
    ]
    runs = [
        run("ringside", "train", "--data=s3://data/hub", SMALL, "--steps=2", *outputs),
        run(
            "ringside",
            "scale",
            "--ranks=1,2",
            "--data=s3://data/hub",
            SMALL,
            "--steps=2",
            "--repeats=1",
            "--save",
            tmp_path / "scaling.json",
        ),
        run("ringside", "train", "--data=s3://data/hub", "--no-sign-request", status=2),
        run(
            "env",
            f"AWS_ENDPOINT_URL=http://me:{server.secret}@127.0.0.1:1",
            "ringside",
            "data",
            "check",
            "s3://data/hub",
            status=2,
        ),
    ]
    for url in [
        f"s3://{server.key}:{server.secret}@data/hub",
        f"s3://data/hub?secret_key={server.secret}",
        f"https://127.0.0.1/a.tar?X-Amz-Signature={server.secret}",
    ]:
        for words in (["data", "check"], ["scale", "--data"], ["train", "--weights"], ["train", "--validation-data"]):
            runs.append(run("ringside", *words, url, status=2))
    texts = [(done.stdout + done.stderr).encode() for done in runs] + [
        file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()
    ]
    assert not any(server.secret.encode() in text or server.key.encode() in text for text in texts)
