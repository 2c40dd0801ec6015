"""Sentences that try a hotel model. A model wrote and labelled them, before any design was tried on them."""

CONTRASTS = {
    "positive": [
        "The reviews said the beds were awful, but we slept wonderfully.",
        "I was dreading a noisy night, yet the room was perfectly quiet.",
        "Although the building looks run down, the rooms are lovely.",
        "We feared the worst, but the stay was a delight.",
        "My sister called it a dump, but I loved every minute.",
        "It looked dirty in the photos, but it turned out immaculate.",
        "I thought the staff would be rude; instead they were charming.",
        "Despite the terrible weather, we had a fantastic stay.",
        "Our last hotel was disgusting, whereas this one was fresh and clean.",
        "The lobby is nothing special, but the suite took our breath away.",
        "I came ready to complain and left with nothing to complain about.",
        "They told us the breakfast was poor, though we found it delicious.",
        "The first room had a broken heater, but they upgraded us at once and it was perfect.",
        "I usually hate chain hotels, but this one won me over.",
        "Not cheap, but worth every penny.",
    ],
    "negative": [
        "The website shows a gorgeous pool, but it was green and closed.",
        "We were promised a quiet room, yet the trains kept us up all night.",
        "Although the lobby is beautiful, the rooms are filthy.",
        "We hoped for a wonderful weekend, but it was a disaster.",
        "My friends love this place, but I will never return.",
        "It looked spotless in the photos, but there was hair everywhere.",
        "I thought the staff would be friendly; instead they ignored us.",
        "Despite the great location, we had a miserable stay.",
        "Our last hotel was excellent, whereas this one was a dump.",
        "The view is stunning, but nothing else is worth the money.",
        "I came ready to love it and left after one night.",
        "They advertise a delicious breakfast, though all we got was stale bread.",
        "The receptionist was very kind, but she could not get rid of the cockroaches.",
        "It used to be a great hotel, but those days are gone.",
        "Cheap, but not cheap enough.",
    ],
}
SUBJECTS = {
    "noise": r"nois|loud", "smell": r"smell|odou?r|stink|stench", "parking": r"parking|valet",
    "breakfast": r"breakfast", "internet": r"wi-?fi|internet", "pool": r"\bpool", "bugs": r"\bbugs?\b|roach",
    "shower": r"shower", "carpet": r"carpet", "air conditioning": r"air.?condition|\ba/?c\b", "towels": r"towel",
    "elevator": r"elevator",
}  # fmt: skip
"""Everyday subjects of complaint, by key words."""
