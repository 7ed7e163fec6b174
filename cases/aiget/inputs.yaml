# Model-written: 24 scenes, seen by six invented people. A scene's first visit is at `time`.

- id: fruit-aisle
  profile: &nurse >-
    A night-shift nurse of 41 who lives in Manchester and grew up in Kerala. Cares about sleep, blood
    sugar and cooking for two teenagers. Is training for a first half marathon. Has no patience for
    gadgets or celebrity trivia.
  place: A supermarket in Manchester
  time: "2026-03-02 08:10"
  view: >-
    Focused: the gaze moves back and forth between ripe bananas and a punnet of tart cherries. Kiwis lie
    to the left, and a stack of Medjool dates is on the shelf below.

- id: tram-stop
  profile: &engineer >-
    A retired bridge engineer of 68 who has always lived in Porto. Loves how things are built, old
    railways and repairing clocks. Takes warfarin and watches what interacts with it. Finds diet fads
    and fashion dull.
  place: A tram stop by the river in Porto
  time: "2026-03-03 10:30"
  view: >-
    Saccade: a wooden tram waits on grooved rails under its overhead wire. Behind it are a concrete arch
    bridge, a wall of blue tiles and two gulls on a bollard.

- id: noodle-shelf
  profile: &student >-
    A music student of 20 from Seoul, in a first year at a college in Toronto. Plays the cello and is
    curious about acoustics. Lives on very little money and has a severe peanut allergy. Does not follow
    sport or cars.
  place: A corner shop in Toronto
  time: "2026-03-04 18:45"
  view: >-
    Focused: a hand holds a cup of satay instant noodles with the label turned up. Next to it are dried
    soba, tinned chickpeas on offer and jars of sunflower butter.
  question_on_revisit: What else should I know about these?

- id: garden-centre
  profile: &parent >-
    An accountant of 35 in Melbourne, on leave with a toddler who tastes everything. Grows vegetables on
    a balcony and keeps a cat. Likes facts that can be retold to a small child. Is bored by military
    history and investment tips.
  place: A garden centre in Melbourne
  time: "2026-03-05 11:00"
  view: >-
    Quick browse: the gaze runs along pots of oriental lilies, foxgloves and nasturtiums. A tray of
    cherry tomato seedlings and bags of perlite stand by the trolley.

- id: harbour-path
  profile: &chef >-
    A pastry chef of 29 from Oaxaca who now works in Copenhagen. Is fascinated by fermentation, foraging
    and the chemistry of flavour. Cycles everywhere and is learning Danish. Already knows the basics of
    cooking, and dislikes calorie talk.
  place: A harbour path in Copenhagen
  time: "2026-09-06 07:20"
  view: >-
    Saccade: sea buckthorn with orange berries and wild rose hips line the path. A cargo bicycle is
    parked by a sign that reads Badning forbudt, and bladderwrack covers the stones.

- id: school-yard
  profile: &teacher >-
    A geography teacher of 53 in Nairobi who has never lived abroad. Watches birds every weekend and
    collects the origins of words. Is vegan and tries to buy nothing new. Has no interest in luxury
    goods or video games.
  place: A school yard in Nairobi
  time: "2026-10-07 13:05"
  view: >-
    Focused: the gaze rests on a jacaranda in flower. Two hadada ibises probe the red soil beneath it,
    next to a black rainwater tank.

- id: canal-walk
  profile: *nurse
  place: A canal towpath in Manchester
  time: "2026-05-08 06:50"
  view: >-
    Saccade: low sun falls on a brick cotton mill and a pair of lock gates. Canada geese stand on the
    cobbles, with nettles and elder along the wall.

- id: vegetable-stall
  profile: *engineer
  place: A covered market in Porto
  time: "2026-03-09 09:15"
  view: >-
    Focused: the gaze stays on bunches of Galician kale beside a hand-cranked shredder. Grapefruit and
    salt cod lie on the next stall, under a roof of cast-iron columns.

- id: subway-platform
  profile: *student
  place: An underground station in Toronto
  time: "2026-03-10 08:25"
  view: >-
    Saccade: a train squeals round the curve into a tiled station. A busker plays an erhu by the stairs,
    next to a fare reader and a yellow strip of studded paving.

- id: rock-pools
  profile: *parent
  place: A bay beach near Melbourne
  time: "2026-01-11 16:10"
  view: >-
    Focused: the gaze is on a rock pool with a sea star and strings of Neptune's necklace. An empty
    cuttlebone and a heap of shells lie on the sand, and silver gulls wait nearby.
  question_on_revisit: Tell me something more about this pool.

- id: dairy-fridge
  profile: *chef
  place: A supermarket in Copenhagen
  time: "2026-03-12 17:40"
  view: >-
    Quick browse: the gaze passes cartons marked ymer, kærnemælk and skyr. Blocks of fresh yeast and
    cultured butter are on the top shelf.

- id: clothes-market
  profile: *teacher
  place: A second-hand clothes market in Nairobi
  time: "2026-03-14 10:20"
  view: >-
    Focused: the gaze compares a denim jacket with a khaki cotton shirt. Printed kangas and sisal
    baskets hang from the stall, and a marabou stork stands on its roof.

- id: pharmacy-queue
  profile: *nurse
  place: A pharmacy in Manchester
  time: "2026-11-15 15:30"
  view: >-
    Quick browse: the gaze moves over magnesium tablets, vitamin D drops and caffeine gels. Compression
    socks and foam earplugs hang by the till.

- id: flea-market
  profile: *engineer
  place: A flea market in Porto
  time: "2026-03-21 11:45"
  view: >-
    Focused: the gaze is fixed on a brass mantel clock with its back open. A slide rule, a cork handbag
    and a box of vinyl records share the table.
  question_on_revisit: Anything more about this one?

- id: campus-cafe
  profile: *student
  place: A college café in Toronto
  time: "2026-03-17 12:15"
  view: >-
    Focused: the gaze switches between a butter tart and a Nanaimo bar in the display. An espresso
    machine hisses behind it, and felt panels hang from the ceiling.

- id: kitchen-counter
  profile: *parent
  place: The kitchen at home in Melbourne
  time: "2026-03-18 17:55"
  view: >-
    Focused: the gaze is on a bowl of grapes next to a chopping board. Onion skins, eggshells and used
    coffee grounds lie in a tub, and a jar of honey stands open.

- id: beech-wood
  profile: *chef
  place: A beech wood north of Copenhagen
  time: "2026-04-19 10:05"
  view: >-
    Focused: the gaze is on a carpet of ramsons, with lily of the valley coming up at its edge. Sweet
    woodruff grows by a fallen trunk, and fallow deer graze further off.

- id: bus-window
  profile: *teacher
  place: A bus on the Rift Valley escarpment
  time: "2026-04-20 08:40"
  view: >-
    Saccade: Mount Longonot rises from the valley floor beyond the window. Candelabra trees grow on the
    slope, an augur buzzard sits on a pole, and a man roasts maize by the road.

- id: spice-shop
  profile: *nurse
  place: A grocer's shop in Manchester
  time: "2026-03-23 14:20"
  view: >-
    Focused: the gaze compares a bag of red matta rice with one of white basmati. Fenugreek seeds,
    cassia bark and fresh bitter gourds are on the shelves around them.
  question_on_revisit: Is there more to know here?

- id: station-hall
  profile: *engineer
  place: A railway station in Porto
  time: "2026-03-24 16:35"
  view: >-
    Quick browse: the gaze sweeps over painted tile panels up to a large station clock. A riveted roof
    spans the platforms, and a kiosk sells custard tarts and green tea.

- id: winter-park
  profile: *student
  place: A park in Toronto after snowfall
  time: "2026-01-25 09:30"
  view: >-
    Saccade: fresh snow covers the lawns and the park is very quiet. A black squirrel climbs a sugar
    maple, rock salt lies on the path, and skaters circle a public rink.

- id: playground
  profile: *parent
  place: A playground in Melbourne
  time: "2026-09-26 09:50"
  view: >-
    Saccade: a magpie watches from a lemon-scented gum above the swings. An oleander hedge borders the
    sandpit, and ants cross the rubber paving.

- id: bicycle-shop
  profile: *chef
  place: A bicycle repair shop in Copenhagen
  time: "2026-11-27 15:10"
  view: >-
    Focused: the gaze is on a rusty chain and a tin of chain wax. Studded tyres hang under a sign that
    reads Vinterdæk, and a bag of salty liquorice lies on the counter.

- id: tea-break
  profile: *teacher
  place: A staff room in Nairobi
  time: "2026-03-30 10:45"
  view: >-
    Quick browse: the gaze passes a flask of milky tea, a plate of mandazi and a bowl of macadamia nuts.
    A Mercator wall map hangs by the window, where a sunbird feeds on an aloe.
