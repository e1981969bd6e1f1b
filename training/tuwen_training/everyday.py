"""Short queries on everyday things, model-written. `adapt` learns to leave their like alone."""

_QUERIES = """
    sunset, rain, fog, autumn, desert, river, waterfall, clouds, moon, fire, smoke, shadow,
    stairs, bridge, tower, church, market, office, classroom, garden, harbour, tunnel, roof,
    door, mirror, lamp, clock, book, map, sign, logo, text, poster, screenshot, drawing,
    umbrella, backpack, shoes, jacket, dress, guitar, camera, phone, toy, candle, cake,
    coffee, fruit, wine, breakfast, wedding, party, concert, holiday, birthday, dancing,
    swimming, cooking, reading, laughing, climbing, purple, brown, grey, golden, striped,
    metal, plastic, leather, stone, shiny, rusty, old, new, small, large, round, empty,
    broken, wet, dark, bright, blurry, indoors, outdoors, portrait, close-up, from above,
    side view, at dusk, in winter, on a table, by the sea, a sunny day, a narrow alley,
    a tiled bathroom, a stack of boxes, green leaves, a muddy path, two hands,
    a group photo, bright colours, a plain background, something to eat, a view from a hill,
    Sonnenuntergang, Treppe, montagne, fête, playa, lluvia, закат, 夜景, 厨房, 海, 雪山, مدينة
"""
QUERIES = [query.strip() for query in _QUERIES.split(",")]
