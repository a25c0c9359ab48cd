"""The waits that depend on each other, or that tests need to change.

Read one as `timing.NAME` when it is needed, so that a test's `monkeypatch.setattr(timing, ...)` takes effect.
The waits of Lua scripts stand in those scripts: they are on Redis's clock, which a test moves instead.
"""

# A request to NATS or Redis fails after this long, and a batch of scripts may not run any later.
BACKEND_DEADLINE_SECONDS = 2.0
# A call waits this long for the gate's check. With the backend's deadline, that answers it within 3 s.
GATE_WAIT_SECONDS = 0.7
# Redis waits this long for its replicas, which must be less than the backend's deadline.
REPLICA_WAIT_MS = 1000
# A sidecar that stops has this long to store what it still holds.
LAST_WRITES_SECONDS = 1.0
# A stream counts as cut short once its leader has said so for this long.
STREAM_DOUBT_SECONDS = 5.0
# An audit block is stored at most this long after Redis has handed it out, with the fence of that moment.
FENCE_MARGIN_SECONDS = 3.0

# Records that nobody waits for, such as a claim's, are stored in the journal after this long.
JOURNAL_FLUSH_SECONDS = 0.1
# A sidecar whose replies wait for another's append asks Redis this often, in case it is not told.
JOURNAL_POLL_SECONDS = 0.1
# An A2A caller that waits gets a byte this often. The Python SDK's client gives up after 5 s without one.
A2A_KEEP_ALIVE_SECONDS = 2.0
# An outside A2A agent is asked about a task no more often than this: at first, and after many times.
A2A_POLL_SECONDS = (0.1, 5.0)

# Sidecars have this long to say that another Redis serves the namespace. One that is shut out reconnects this often.
RIVAL_SECONDS = 0.5
RIVAL_RECONNECT_SECONDS = 5.0

# A sidecar that stands by looks at a timer this long after it is due: the least and the most.
STANDBY_SECONDS = (0.1, 1.0)
# What a connection holds expires this long after its last renewal, so it is free within 15 s of its sidecar's death.
HOLD_SECONDS = 9.0
HOLD_RENEW_SECONDS = 2.0
# A lease's holder is told this long before a hold that cannot be renewed could go to someone else.
HOLD_WARNING_SECONDS = 1.0
# A delivery that was sent this shortly before its agent hung up counts as unseen, and costs no attempt.
ACK_CROSSING_SECONDS = 0.5
# A socket that is silent for this long is pinged, and has half as long again to answer.
SOCKET_PING_SECONDS = 20.0
# A socket is broken off if its peer takes longer than this to read one frame.
SOCKET_WRITE_SECONDS = 30.0
# A stream whose deliveries have expired ends if its agent shows no life for this long.
SILENT_STREAM_SECONDS = 30.0
# Likewise a callback is left alone before each trial delivery: at first, and after many.
SILENT_CALLBACK_SECONDS = (1.0, 300.0)

# A delivery's output is joined for this long. Asked for what it holds, a sidecar has this long to store it.
OUTPUT_JOIN_SECONDS = 0.07
OUTPUT_FLUSH_SECONDS = 1.5

# A link to a region starts anew if that is silent for this long. A sidecar that could carry it looks this often.
LINK_ANSWER_SECONDS = 5.0
LINK_STANDBY_SECONDS = 2.0
# A region answers a call, or says that it is pending, within this long. It ends one that is no longer asked after.
CALL_POLL_SECONDS = 0.7
CALL_SILENCE_SECONDS = 4.0

# Sidecars have this long to say that they were running when a schedule's slot was due.
ROLL_CALL_SECONDS = 0.3

# A sidecar adds to the signals' tally this long after the fact.
TALLY_FLUSH_SECONDS = 2.0
# The dashboard hears of each burst of changes once more, after that flush.
CHANGES_ECHO_SECONDS = TALLY_FLUSH_SECONDS + 0.5
# The dashboard is told the time this often, and its token is checked again.
CHANGES_TIME_SECONDS = 5.0
# A metric's series that has been idle for this long makes room for a new one.
SERIES_IDLE_SECONDS = 3600

# At the ingress and the public listener, a caller has this long for the body. It has this long for its connection,
# not counting the time of a public request's handler, and may leave a reply unread for no longer.
STRANGER_BODY_SECONDS = 10.0
STRANGER_CONNECTION_SECONDS = 20.0
# The files that hold secrets are checked for changes this often.
SECRET_CHECK_SECONDS = 2.0
