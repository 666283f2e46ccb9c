"""The English words that name atoms, one list for each part that an atom can play."""

_TRAITS = """
    able alert angry bald bold brave bright brisk busy calm careful cheerful clever clumsy cold
    cruel curious daring eager early fair famous fierce fit frank free friendly funny gentle glad
    gloomy grand greedy happy hardy honest humble hungry idle jolly keen kind lazy lonely loud loyal
    lucky merry mild modest neat nervous nimble noble old pale patient polite poor proud quick quiet
    rich rude sad shy sleepy slow sly stern strong stubborn tall thin tidy tired vain warm wise
    young
"""
_TRADES = "bakers doctors farmers hunters miners painters poets sailors singers tailors"
_FOODS = """
    bacon barley bread butter cake cheese coffee corn fish honey jam milk pasta rice soup sugar tea
    toast
"""
_WEATHER = """
    breezes clouds dew drizzle drought floods fog frost gales hail heat ice mist rain sleet snow
    storms thunder
"""

TRAITS = tuple(_TRAITS.split())
TRADES = tuple(_TRADES.split())
FOODS = tuple(_FOODS.split())
WEATHER = tuple(_WEATHER.split())
