# Everything is optional, and every listener is on loopback until it is moved.
# Secrets for ${NAME} go in /etc/weir/environment, as NAME=value, with mode 0600.
#
# links:
#   listen: "0.0.0.0:8080"
#   base_url: https://s.example.com
