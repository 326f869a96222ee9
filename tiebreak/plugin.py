"""The pytest plugin. It adds the `--tiebreak-*` options, and does nothing else until asked."""

from functools import cache
from pathlib import Path

import pytest

from tiebreak.errors import UsageError
from tiebreak.runner.settings import OPTIONS, Settings, add_options

CONTROLLER = "tiebreak-controller"


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("tiebreak").addoption, prefix="tiebreak-")
    parser.addini("tiebreak", "collect Tiebreak's suites without any option", "bool", False)


def pytest_configure(config: pytest.Config) -> None:
    asked = any(getattr(config.option, f"tiebreak_{name}") is not None for name in OPTIONS)
    try:
        if "tiebreak" in getattr(config, "workerinput", ()):
            _configure_worker(config)
        elif (asked or config.getini("tiebreak")) and not hasattr(config, "workerinput"):
            _configure_controller(config, asked)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def _configure_worker(config: pytest.Config) -> None:
    from tiebreak.runner.run import Run
    from tiebreak.runner.worker import Worker

    given = dict(vars(config)["workerinput"]["tiebreak"])
    folder = Path(given.pop("folder"))
    run = cache(lambda: Run(Settings.from_dict(given)))
    config.pluginmanager.register(Worker(run, folder, disposable=True))


def _configure_controller(config: pytest.Config, asked: bool) -> None:
    from tiebreak.runner.controller import Controller
    from tiebreak.runner.worker import Worker

    controller = Controller(Settings.from_options(config.option, "tiebreak_"))
    if asked:
        _ = controller.run  # Report a mistake in the options now, and once.
    config.pluginmanager.register(controller, CONTROLLER)
    config.pluginmanager.register(Worker(lambda: controller.run, controller.folder, False))


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    controller = terminalreporter.config.pluginmanager.get_plugin(CONTROLLER)
    if controller is not None and controller.exit_code is not None:
        terminalreporter.section("tiebreak")
        terminalreporter.write_line(str(controller.run.report))
