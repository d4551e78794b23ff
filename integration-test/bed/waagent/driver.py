"""Runs the guest agent's extension code, and none of its provisioning, firewall or self-update.

Usage: driver.py CONFIGURATION LOG WIRESERVER_ADDRESS

Each line on standard input is an order, and is answered with one JSON list of strings:

  poll     one pass of the agent's main loop; lists the handler commands that it ran
  events   one pass of its event collector; lists the messages that it would send
"""

import json
import os
import sys
from typing import Callable

from azurelinuxagent.common import conf, event, logger
from azurelinuxagent.common.protocol.wire import WireProtocol
from azurelinuxagent.common.telemetryevent import GuestAgentGenericLogsSchema, TelemetryEvent
from azurelinuxagent.ga.collect_telemetry_events import _ProcessExtensionEvents
from azurelinuxagent.ga.exthandlers import ExtHandlersHandler


class Agent:
    """Like the daemon, it remembers the last goal state only in memory."""

    def __init__(self, address: str) -> None:
        self._commands: list[str] = []
        self._incarnation: str | None = None
        sys.addaudithook(self._note_command)
        self._protocol = WireProtocol(address)
        self._protocol.detect()
        self._extensions = ExtHandlersHandler(self._protocol)

    def poll(self) -> list[str]:
        self._commands = []
        self._protocol.update_goal_state()
        previous, self._incarnation = self._incarnation, self._protocol.get_incarnation()
        changed = previous != self._incarnation
        if changed:
            self._extensions.run()
        self._extensions.report_ext_handlers_status(incarnation_changed=changed)
        return self._commands

    def _note_command(self, name: str, details: tuple[object, ...]) -> None:
        if name != "subprocess.Popen":
            return
        _, arguments, _, environment = details
        if isinstance(environment, dict) and isinstance(arguments, list):
            if version := environment.get("AZURE_GUEST_AGENT_EXTENSION_VERSION"):
                self._commands.append(f"{arguments[-1].split()[-1]} {version}")


class Outbox:
    """Takes the place of the thread that sends events."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def stopped(self) -> bool:
        return False

    def enqueue_event(self, accepted: TelemetryEvent) -> None:
        field = GuestAgentGenericLogsSchema.Context1
        self.messages += [each.value for each in accepted.parameters if each.name == field]


def collect_events() -> list[str]:
    outbox = Outbox()
    _ProcessExtensionEvents(outbox).run()
    return outbox.messages


def main(configuration: str, log: str, address: str) -> None:
    if not address.startswith("127."):
        sys.exit(f"{address} is not a loopback address")
    conf.load_conf_from_file(configuration)
    logger.add_logger_appender(logger.AppenderType.FILE, logger.LogLevel.INFO, log)
    event.init_event_status(conf.get_lib_dir())
    event.init_event_logger(os.path.join(conf.get_lib_dir(), "events"))

    orders: dict[str, Callable[[], list[str]]] = {"poll": Agent(address).poll, "events": collect_events}
    for line in sys.stdin:
        print(json.dumps(orders[line.strip()]()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
