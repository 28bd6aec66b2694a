"""Turn labelled text into a classifier you can trust and ship."""
