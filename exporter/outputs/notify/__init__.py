"""Sends the messages of `notify`: by mail, to a webhook, or through a site's command."""
