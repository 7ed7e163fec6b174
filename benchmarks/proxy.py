"""What `halo observe --proxy` adds to the time until a stream's first token, beside a direct call.

    python -m benchmarks.proxy

The observed program calls one scripted server in turn directly and through the proxy, over connections that
it keeps open. Each prompt is 30 kB, and is recorded with its text.
"""

import json
import subprocess
import sys
import tempfile

from tests.support.model_server import Fault, ModelServer
from tests.support.observing import clean_environment

PROGRAM = """
import http.client, json, os, statistics, sys, time, urllib.parse
urls = {"direct": sys.argv[1], "proxy": os.environ["OPENAI_BASE_URL"]}
places = {name: urllib.parse.urlsplit(url) for name, url in urls.items()}
connections = {name: http.client.HTTPConnection(place.netloc) for name, place in places.items()}
rules = "\\n".join(f"Rule {n} says to keep each answer short and to the point." for n in range(550))
waits = {name: [] for name in urls}
for n in range(300):
    messages = [{"role": "system", "content": rules}, {"role": "user", "content": f"This is question {n}."}]
    body = json.dumps({"model": "m", "stream": True, "messages": messages}).encode()
    for name, connection in connections.items():
        began = time.perf_counter()
        connection.request("POST", places[name].path + "/chat/completions", body)
        answer = connection.getresponse()
        answer.readline()
        waits[name].append((time.perf_counter() - began) * 1000)
        answer.read()
        time.sleep(0.02)
for percentile in (50, 95):
    direct, proxy = (statistics.quantiles(waits[name], n=100)[percentile - 1] for name in urls)
    print(f"{percentile}th percentile: {direct:.2f} ms directly, and {proxy:.2f} ms by proxy", end=" ")
    print(f"({proxy - direct:+.2f} ms, {proxy / direct:.1f} times)")
"""


def main():
    event = f"data: {json.dumps({'choices': [{'delta': {'content': 'word '}}]})}\n\n".encode()
    stream = Fault(200, event * 50, {"Content-Type": "text/event-stream"})
    with ModelServer(lambda request: stream) as server, tempfile.TemporaryDirectory() as traces:
        observe = [sys.executable, "-m", "halo_cli", "observe", "--proxy", "--content", "--traces", traces]
        program = [sys.executable, "-c", PROGRAM, server.url]
        subprocess.run([*observe, "--", *program], env=clean_environment(server), check=True)


if __name__ == "__main__":
    main()
