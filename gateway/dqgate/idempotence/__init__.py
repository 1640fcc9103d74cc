"""Keeps idempotent producers exactly-once when the gateway drops some of their records.

    sequences  the state machine that renumbers one producer's batches for one partition
    decisions  the values that it takes, keeps and returns
    failures   the batches that it has failed, behind which later ones must wait
    slot       one batch's turn in its producer's order
    producers  the active producers, and their calls to the broker and the journal
    journal    the topic through which drops survive a restart and reach other replicas
    clients    what particular client libraries need
    errors     the responses that fail a batch for its sequence numbers

Start with `sequences`, which opens with the invariants.
"""
