"""traffic.py ROLE SECONDS ARGUMENT...: the processes behind the network faults. Each prints a line when ready."""

import random
import select
import socket
import sys
import time
from collections import deque
from contextlib import suppress

PORT, STREAMS, CHUNK_BYTES = 5201, 4, 1 << 17
# From linux/if_ether.h and linux/if_packet.h. With the virtio header, large packets pass whole.
ETH_P_ALL, SOL_PACKET, PACKET_VNET_HDR, PACKET_IGNORE_OUTGOING, SO_RCVBUFFORCE = 3, 263, 15, 23, 33


def tap(device: str) -> socket.socket:
    end = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    end.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    end.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    end.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
    end.bind((device, ETH_P_ALL))
    return end


def relay(end_s: float, one: str, other: str, loss: str, delay_s: str) -> None:
    """Copies packets between two devices, late, and leaves out a share of them."""
    first, second = tap(one), tap(other)
    held: deque[tuple[float, socket.socket, bytes]] = deque()
    print(flush=True)
    while (now_s := time.monotonic()) < end_s:
        for end in select.select([first, second], [], [], max((held[0][0] if held else end_s) - now_s, 0))[0]:
            packet = end.recv(CHUNK_BYTES)
            if random.random() >= float(loss):
                held.append((time.monotonic() + float(delay_s), second if end is first else first, packet))
        while held and held[0][0] <= time.monotonic():
            _, end, packet = held.popleft()
            with suppress(OSError):
                end.send(packet)


def receive(end_s: float, address: str) -> None:
    with socket.create_server((address, PORT)) as server:
        print(flush=True)
        server.settimeout(end_s - time.monotonic())
        streams = [server.accept()[0] for _ in range(STREAMS)]
    room = bytearray(8 * CHUNK_BYTES)
    while streams and (left_s := end_s - time.monotonic()) > 0:
        time.sleep(0.001)  # fewer and larger reads take less of a core
        for stream in select.select(streams, [], [], left_s)[0]:
            if not stream.recv_into(room):
                streams.remove(stream)


def send(end_s: float, address: str) -> None:
    streams, data = [socket.create_connection((address, PORT), 5) for _ in range(STREAMS)], bytes(CHUNK_BYTES)
    print(flush=True)
    while (left_s := end_s - time.monotonic()) > 0:
        for stream in select.select([], streams, [], left_s)[1]:
            stream.send(data)


if __name__ == "__main__":
    role, seconds, *arguments = sys.argv[1:]
    globals()[role](time.monotonic() + float(seconds), *arguments)
