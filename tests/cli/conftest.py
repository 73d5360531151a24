import pytest

from dcgc_jax.cli import main


@pytest.fixture
def dcgc(capsys):
    def run(*args, status=0):
        with pytest.raises(SystemExit) as stop:
            main(args)
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status else out + err

    return run
