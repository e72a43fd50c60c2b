"""Stands in for Docker's name server."""

import socketserver
import threading

import dns.message
import dns.rcode
import dns.rrset


class NameServer(socketserver.UDPServer):
    """`addresses_of` gives the IPv4 addresses that a name has now."""

    def __init__(self, addresses_of):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.addresses_of, self.port = addresses_of, self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Answer(socketserver.BaseRequestHandler):
    def handle(self):
        packet, socket = self.request
        query = dns.message.from_wire(packet)
        response, name = dns.message.make_response(query), query.question[0].name
        if addresses := self.server.addresses_of(name.to_text(omit_final_dot=True)):
            response.answer.append(dns.rrset.from_text(name, 600, "IN", "A", *addresses))
        else:
            response.set_rcode(dns.rcode.NXDOMAIN)
        socket.sendto(response.to_wire(), self.client_address)
