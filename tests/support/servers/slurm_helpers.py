"""Two programs that speak just enough of Slurm's protocol for a lab.

slurmd PORT                                  answers "done" to all, so nodes stay up and jobs run without a CPU
repeat RELAY PORT TIMES SBATCH [ARGUMENTS]   submits one job many times, 30 times faster than sbatch
"""

import asyncio
import socket
import struct
import subprocess
import sys

PROTOCOL_22_05 = 38 << 8
RESPONSE_SLURM_RC = 8001
KILL_REQUESTS = {6009, 6011, 6013, 6016}  # time limit, terminate, abort, preempt
ALREADY_COMPLETE = 4002


async def answer(reader, writer):
    """Return the request's own header and credential with a return code as the body."""
    try:
        (size,) = struct.unpack("!I", await reader.readexactly(4))
        request = await reader.readexactly(size)
        (version,) = struct.unpack_from("!H", request)
        at = 4 if version >= PROTOCOL_22_05 else 6  # unregistered nodes are addressed in an older protocol
        kind, body_size = struct.unpack_from("!HI", request, at)
        code = ALREADY_COMPLETE if kind in KILL_REQUESTS else 0
        reply = request[:at] + struct.pack("!HI", RESPONSE_SLURM_RC, 4)
        reply += request[at + 6 : size - body_size] + struct.pack("!I", code)
        writer.write(struct.pack("!I", len(reply)) + reply)
        await writer.drain()
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    writer.close()


async def slurmd(port):
    server = await asyncio.start_server(answer, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


def message(peer):
    head = peer.recv(4, socket.MSG_WAITALL)
    return head + peer.recv(struct.unpack("!I", head)[0], socket.MSG_WAITALL)


def repeat(relay_port, port, times, command):
    with socket.create_server(("127.0.0.1", relay_port)) as relay:
        relay.settimeout(60)
        sbatch = subprocess.Popen(command)
        client, _ = relay.accept()
        with client:
            request = message(client)
            for _ in range(times):
                with socket.create_connection(("127.0.0.1", port)) as controller:
                    controller.sendall(request)
                    reply = message(controller)
            client.sendall(reply)
    return sbatch.wait()


if __name__ == "__main__":
    if sys.argv[1] == "slurmd":
        asyncio.run(slurmd(int(sys.argv[2])))
    else:
        sys.exit(repeat(*map(int, sys.argv[2:5]), sys.argv[5:]))
