"""The meter: a streaming proxy between every harness and its model.

Start with `Meter.exchange` in relay.py, which carries one turn through these steps:

    request/   puts the setup's conditions into the request
    upstream/  sends it, and reads the response
    blame/     decides what the response means, and whose fault a failure is

sampling.py runs the last two until there is a decision, and downstream.py answers the harness. apis/ has the wire
formats. Every request of every episode passes through here, on one event loop, so nothing may block or be slow.
"""
