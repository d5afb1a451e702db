"""The numbers of the kernel's actions. `advance` has the function that each one calls."""

from cat_sim.serving.kernel.compiling import kernel_helper

(
    NOTHING,
    BEGIN,
    # Actions on the waiting room.
    ADMIT_NEXT,
    REOPEN,
    # On a student.
    ARRIVE,
    RENEGE,
    ADMIT,
    PROCEED,
    END_THINKING,
    END_PAUSE,
    SERVED,
    FAILED,
    RECONNECT,
    DEADLINE,
    END_VISIT,
    # On a request.
    ATTEMPT,
    TIME_OUT,
    ANSWERED,
    REFUSED,
    BACK_OFF,
    RETRY,
    GIVE_UP,
    CANCEL,
    # On an attempt.
    NEXT_HOP,
    CRASH,
    # On a job.
    END_JOB,
    END_STALL,
    CRASH_JOB,
    # On a replica.
    LEAVE_CORES,
    END_LINGER,
    RESIZED,
    # On one of a retraining's workers.
    RETRAIN,
    # On a student. This action plus a kind sends a background request of that kind.
    BACKGROUND,
) = range(33)

Next = tuple[int, int]
"""An action, and the row of the student, request, attempt, job or replica that it acts on."""
DONE = NOTHING, 0

MAX_ACTIONS = 256


@kernel_helper
def event_id(serial: int, action: int) -> int:
    """Pack an event's action into its id. Ids rise with the serial number, and so break ties."""
    return serial * MAX_ACTIONS + action
