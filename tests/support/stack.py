"""The stack that the tests share: a `LocalStack` that spends less time on starting processes and on the disk."""

from tests.support import forking
from towpath.testing import LocalStack
from towpath.workers.stack.parts import Parts

# Where Temporal Cloud's limit is not the server's default.
CLOUD_LIMITS = ["limit.memoSize.error=40000"]


class QuickStack(LocalStack):
    def __init__(self, *arguments, **options):
        forking.warm_up()
        super().__init__(*arguments, **options)
        given = self.environment.get("TOWPATH_TEMPORAL_CONFIG", "")
        self.environment["TOWPATH_TEMPORAL_CONFIG"] = ",".join(filter(None, [given, *CLOUD_LIMITS]))

    def cli(self, *arguments, **options):
        options.setdefault("env", self.environment)
        if forking.can_fork(options["env"]):
            return forking.run("towpath", arguments, **options)
        return super().cli(*arguments, **options)

    def _configured(self):
        stack = super()._configured()
        # The servers were given this very object.
        stack.parts.__class__ = _QuickParts
        return stack


class _QuickParts(Parts):
    def start(self, part, argv, environment, **options):
        if part == "worker" and forking.can_fork(environment):
            log = self.folder / "worker.log"
            log.touch()
            module, *arguments = argv[argv.index("-m") + 1 :]
            return self.note(part, forking.fork(module, arguments, environment, stdout=log, stderr=log).pid)
        # Tests kill processes and never the machine, so nothing need reach the disk.
        if part == "temporal":
            argv = [word.replace("synchronous=FULL", "synchronous=OFF") for word in argv]
            argv += ["--sqlite-pragma", "locking_mode=EXCLUSIVE", "--sqlite-pragma", "temp_store=MEMORY"]
            # Several servers share the cores, so idle threads that spin only take time from the others.
            environment = environment | {"GOMAXPROCS": "1"}
        if part == "postgres":
            argv = [*argv, "-c", "fsync=off"]
        return super().start(part, argv, environment, **options)
