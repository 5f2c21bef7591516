"""Reply to what has come since the last run, and end: `*/5 * * * * python with_cron.py`."""

from contextlib import suppress

from moltzap_drivers import Multicast, blocking

with blocking.open_endpoint("shop") as shop:
    if not shop.catch_up(timeout=30):
        raise SystemExit("The router is out of reach. Nothing is lost; the next run goes on.")
    with suppress(TimeoutError):  # nothing more is waiting
        while True:
            delivery = shop.receive(timeout=0)
            if isinstance(delivery.item, Multicast):
                # A run that dies after this line does not make the next one reply again.
                delivery.reply(f"Booked: {delivery.item.message.text}")
            delivery.acknowledge()
    shop.flush(timeout=30)
