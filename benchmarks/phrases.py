"""What the generated conversation is made of."""

_WORDS = {
    "thing": """kettle backpack monitor bicycle mattress camera blender tent keyboard jacket lamp
        printer stroller guitar router wardrobe telescope drill heater projector sofa kayak grill
        speaker scanner suitcase helmet toaster bookcase thermostat treadmill microphone hammock""",
    "kind": """grey compact refurbished folding wireless oak waterproof portable copper heavy blue
        second-hand ceramic adjustable striped cordless vintage lightweight insulated black""",
    "part": """handle cable lid strap battery hinge screen zipper bracket switch filter charger
        wheel cover manual sensor valve frame seal adapter button remote stand clasp motor""",
    "fault": """cracked missing loose scratched bent faulty noisy stuck damp faded dented torn
        overheating flickering rusty mislabelled leaking unresponsive warped jammed""",
    "city": """Lisbon Osaka Denver Nairobi Leeds Kraków Perth Montréal Seville Pune Bergen Austin
        Lyon Quito Hanoi Turin Accra Tallinn Busan Calgary Porto Ghent Izmir Cork Malmö Lima""",
    "month": """January February March April May June July August September October November
        December""",
    "day": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "person": """sister landlord neighbour colleague father partner accountant daughter flatmate
        manager cousin teacher grandmother electrician""",
    "event": """wedding conference move holiday exam renovation marathon recital interview
        birthday inspection festival graduation expedition""",
    "team": "billing warehouse repairs logistics returns security accounts dispatch warranty",
    "remedy": "refund replacement voucher repair discount exchange credit collection upgrade",
    "verb": "inspect tighten clean reset unplug photograph remove replace dry rotate test label",
    "syllable": "al an bel cor da el fa gor han is jo ka lin mar no or pe ra sa ten u vi wen ya zo",
}
WORDS = {slot: words.split() for slot, words in _WORDS.items()}

USER = [
    "Hi, this is {name}, and I'm writing about order {order}.",
    "The {item} arrived on {day} and its {part} was already {fault}.",
    "Could you send it to {street} in {city} instead?",
    "I was charged {price}, although the website showed {price} at checkout.",
    "My {person} needs it for the {event} on {month} {n}, so I can't wait much longer.",
    "Please use {email} from now on, because I lost access to the old address.",
    "I tried to {verb} the {part} twice, and it made no difference at all.",
    "Would a {remedy} be quicker than a {remedy} in a case like mine?",
    "Someone from {team} promised to ring me {n} days ago and never did.",
    "Does the {kind} {thing} take the same {part}, or would I need to buy another?",
    "I'd rather not spend more than {price} on this, including delivery.",
    "Nobody is home on {day}s, but my {person} next door can sign for parcels.",
    "Tracking says that it has been sitting in {city} since {month} {n}.",
    "Sorry, I gave you the wrong number earlier; it should be {order}.",
    "Thanks, that helps, but I still don't understand why the {part} keeps ending up {fault}.",
    "Is there any news on ticket {ticket}? I haven't heard a thing since {day}.",
    "We're away in {city} for the {event} until the end of {month}.",
    "Whatever you do, don't cancel the {thing} that I ordered at the same time.",
    "How long does the guarantee last if I only use it at weekends?",
    "Yes, go ahead with the {remedy}, and add {n} spare {part}s if you have them.",
]
ASSISTANT = [
    "Thank you, {name}. I have order {order} in front of me now.",
    "I'm sorry that the {part} was {fault}; that should have been caught before it left {city}.",
    "I opened ticket {ticket} with our {team} team, who usually answer within {n} hours.",
    "A {remedy} worth {price} will show on your account by {day}.",
    "Before you send anything back, {verb} the {part} and leave it for about {n} minutes.",
    "The courier will call at {street} on {month} {n}, some time before noon.",
    "We have {n} of the {kind} model in {city}, at {price} each.",
    "A confirmation is on its way to {email}, with a label that you can print at home.",
    "If the {item} is still {fault} after that, we can arrange a {remedy} at no cost.",
    "The difference comes from an import fee of {price}, which the carrier adds at the border.",
    "That should leave plenty of time before your {person}'s {event}.",
    "Unfortunately I can't change a payment once {team} has approved it, but I can offer a credit.",
    "You have two choices: a {remedy} straight away, or a {remedy} once stock returns in {month}.",
    "Most customers find that a {kind} {part} lasts longer, especially outdoors.",
    "Could you tell me whether the box was sealed, and whether the {part} looked {fault} too?",
    "The guarantee covers parts and labour for {n} months from the day of delivery.",
    "I've left a note so that you won't have to explain all this again.",
    "Your {thing} is on a separate invoice, so nothing that we do today affects it.",
    "Storms around {city} closed the depot last {day}, and they are still clearing the backlog.",
    "Keep the original packaging if you can, as it protects the {part} in transit.",
]
