"""Exiting on SIGTERM, with which a batch system stops a job."""

import signal
import sys
import threading

_RETRY_DELAY_SECONDS = 0.01


def exit_on_sigterm() -> None:
    """Raise SystemExit on SIGTERM, because unwinding the stack removes the unfinished output."""
    default_hook = sys.unraisablehook

    def retry_discarded_exit(unraisable: sys.UnraisableHookArgs) -> None:
        # Python discards an exception that is raised in a finalizer or a weak reference's callback.
        if unraisable.exc_type is SystemExit:
            threading.Timer(_RETRY_DELAY_SECONDS, signal.raise_signal, [signal.SIGTERM]).start()
        else:
            default_hook(unraisable)

    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    sys.unraisablehook = retry_discarded_exit
