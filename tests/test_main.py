"""What `hpcbench` shows before any command is chosen."""

from importlib.metadata import version

from typer.testing import CliRunner

from hpcbench.cli.main import build_app


def test_version_is_the_projects():
    assert CliRunner().invoke(build_app(), ["--version"]).output == f"hpcbench {version('hpcbench')}\n"


def test_help_cuts_no_summary_short():
    listed = CliRunner().invoke(build_app(), ["--help"]).output.partition("Commands:")[2]
    assert "where each setting came from." in " ".join(listed.split())
    assert "..." not in listed
