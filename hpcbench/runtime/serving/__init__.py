"""Model servers: how one is started, and how we find out whether it works.

The inference role calls these in order:

    engine/      starts vLLM, SGLang, llama.cpp or an extension's server, behind the job's key
    contact.py   waits for the first reply of that server, or of an endpoint
    probing/     learns what the server does with the setup's conditions, and refuses what it cannot enforce
    records.py   keeps those traits with the run
    watchdog.py  notices when the server hangs

model_check.py does the same once for `doctor`. scripted/ is a server that plays replies from a file.
"""
