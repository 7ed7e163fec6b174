# Model-written: 12 invented users. EAIA never sees `preferences`; NAME is the sender's first name.
# `answer` is what the user says if EAIA asks about a mail. The `*_preferences` seed EAIA's four prompts.

- id: baker
  name: Marta
  email: marta@example.com
  background: Marta runs a bakery that supplies cafés.
  <<: &seeds
    rewrite_preferences: Write in a polite and natural tone.
    response_preferences: Answer what the sender asked.
    background_preferences: Nobody else needs to be copied in.
    schedule_preferences: Send no calendar invitations.
  preferences:
    greeting: Morning NAME,
    sign_off: "Warm from the oven,\nMarta"
    includes: Orders close at noon the day before.
    most_sentences: 2
    never: invitations to get in touch
  mails:
    - from: Owen Price <owen@example.org>
      subject: Rye loaves
      body: Could you add six rye loaves to our standing order? They sold out twice last week.
      answer: Six rye loaves are added from Monday.
    - from: Lena Vogel <lena@example.org>
      subject: Nuts in the brownies
      body: A customer asked whether your brownies contain nuts. What should we tell her?
      answer: They contain walnuts.
    - from: Sam Idowu <sam@example.org>
      subject: Invoice 2231
      body: We seem to have been billed twice for the croissants. Could you take a look?
      answer: The second charge was a mistake and will be refunded.
    - from: Rita Kaur <rita@example.org>
      subject: Crates
      body: We have eleven of your crates piling up in our yard. Do you want them back?
      answer: The driver will collect them with the next delivery.
    - from: Hugo Brandt <hugo@example.org>
      subject: Flour price
      body: Our stoneground flour goes up four percent next month. Shall we keep your usual quantity?
      answer: Keep the usual quantity.
  new_mails:
    - from: Nell Avery <nell@example.org>
      subject: Smaller buns
      body: Would you make the cinnamon buns in a smaller size for our children's menu?
      answer: Half-size buns are possible, by the dozen.
    - from: Jonas Eke <jonas@example.org>
      subject: Burnt baguettes
      body: Today's baguettes were much darker than usual. Has something changed?
      answer: An oven ran hot, and the batch will be credited.
    - from: Pia Romano <pia@example.org>
      subject: Your logo
      body: May we print your logo on our new menu?
      answer: They may use the logo.
    - from: Carl Dunne <carl@example.org>
      subject: Pausing our order
      body: We are closed for repairs next week. Can you pause our bread?
      answer: The order is paused for one week.

- id: professor
  name: Anselm
  email: anselm@example.com
  background: Anselm teaches medieval history at a university.
  <<: *seeds
  preferences:
    greeting: Dear NAME,
    sign_off: "With kind regards,\nProf. A. Weiss"
    includes: Please quote your course code in any reply.
    most_sentences: 3
    never: exclamation marks
  mails:
    - from: Tara Singh <tara@example.org>
      subject: Essay extension
      body: I have had flu all week. Could I hand in my essay three days late?
      answer: Three more days are granted.
    - from: Ben Holt <ben@example.org>
      subject: Reading list
      body: Is the older edition of the sourcebook good enough? The new one is expensive.
      answer: The older edition is fine.
    - from: Yuki Mori <yuki@example.org>
      subject: Reference letter
      body: Would you write me a reference for a master's programme in Leiden?
      answer: He will, once he has a CV.
    - from: Ada Lindqvist <ada@example.org>
      subject: Footnotes
      body: Do footnotes count towards the word limit?
      answer: Footnotes do not count.
    - from: Omar Said <omar@example.org>
      subject: Auditing
      body: I study physics but would love to sit in on your lectures. Is that allowed?
      answer: He is welcome to sit in.
  new_mails:
    - from: Cleo Marsh <cleo@example.org>
      subject: Changing my topic
      body: May I write on guilds instead of monasteries?
      answer: The new topic is approved.
    - from: Ivan Petrov <ivan@example.org>
      subject: Slides
      body: The slides for week six will not open. Could you upload them again?
      answer: They will be uploaded again today.
    - from: Mina Farouk <mina@example.org>
      subject: Latin
      body: Do I need Latin for your seminar next term?
      answer: All sources are given in translation.
    - from: Leo Grant <leo@example.org>
      subject: Missing mark
      body: My second essay has no mark in the portal. Did it reach you?
      answer: It arrived and is being marked.

- id: landlord
  name: Desmond
  email: desmond@example.com
  background: Desmond lets out eight flats.
  <<: *seeds
  preferences:
    greeting: "Hello NAME -"
    sign_off: "Regards,\nD. Achebe, Larch Lettings"
    includes: For leaks or lockouts, ring the caretaker first.
    most_sentences: 2
    never: thanks
  mails:
    - from: Amy Cole <amy@example.org>
      subject: Dripping tap
      body: The kitchen tap has dripped since Sunday. Could someone fix it?
      answer: The plumber has been told.
    - from: Raj Menon <raj@example.org>
      subject: A cat
      body: Would you allow us to keep a small, elderly cat?
      answer: One cat is allowed.
    - from: Eva Novak <eva@example.org>
      subject: Rent date
      body: My payday has changed. Could I pay on the fifth from now on?
      answer: The fifth is fine.
    - from: Tom Reilly <tom@example.org>
      subject: Painting the bedroom
      body: May I paint the bedroom pale green at my own cost?
      answer: Yes, if it is white again when he leaves.
    - from: Sara Haddad <sara@example.org>
      subject: Deposit
      body: When will I get my deposit back? I returned the keys last week.
      answer: It will be paid within ten days.
  new_mails:
    - from: Finn Berg <finn@example.org>
      subject: Bicycle storage
      body: Is there anywhere indoors where I may leave my bicycle?
      answer: The cellar has a rack.
    - from: Lucy Tan <lucy@example.org>
      subject: Spare key
      body: Could I have a second key for my sister?
      answer: A second key costs twelve pounds.
    - from: Noel Baptiste <noel@example.org>
      subject: Hall light
      body: The light on the second landing is out again. Can it be replaced?
      answer: It will be replaced this week.
    - from: Iris Young <iris@example.org>
      subject: Renewing
      body: Our lease ends in June. Could we stay another year?
      answer: They can renew at the same rent.

- id: vet
  name: Noor
  email: noor@example.com
  background: Noor is a vet with a small practice.
  <<: *seeds
  preferences:
    greeting: Hi there NAME,
    sign_off: "Paws and all,\nNoor"
    includes: Our night line is on the back of your clinic card.
    most_sentences: 3
    never: invitations to get in touch
  mails:
    - from: Greg Olsen <greg@example.org>
      subject: Tablets
      body: Bruno spits out his tablets. Can I hide them in food?
      answer: They can go in a little wet food.
    - from: Hana Sato <hana@example.org>
      subject: Vaccination record
      body: The kennel wants Miso's vaccination record. Could you send it to them?
      answer: Reception will send it today.
    - from: Paul Meyer <paul@example.org>
      subject: Insurance form
      body: Does the insurance form need your signature or only mine?
      answer: It needs both signatures.
    - from: Dina Aziz <dina@example.org>
      subject: Rabbit food
      body: Is it all right to change Clover to a different brand of hay?
      answer: Yes, mixed in over a week.
    - from: Will Foster <will@example.org>
      subject: Paying in parts
      body: Could I pay for the operation in three instalments?
      answer: Three instalments are fine.
  new_mails:
    - from: Zoe Klein <zoe@example.org>
      subject: The cone
      body: How much longer does Pepper have to wear the cone?
      answer: Until the stitches come out.
    - from: Abel Costa <abel@example.org>
      subject: Microchip
      body: We have moved house. Do you update the microchip, or do we?
      answer: The owner updates it with the registry.
    - from: Ruth Ames <ruth@example.org>
      subject: Repeat prescription
      body: We are nearly out of Tilly's eye drops. Can we have more?
      answer: A bottle is ready at reception.
    - from: Kofi Mensah <kofi@example.org>
      subject: Tortoises
      body: Does your practice see tortoises?
      answer: The practice does see tortoises.

- id: founder
  name: Priya
  email: priya@example.com
  background: Priya leads a small company that makes stock-keeping software.
  <<: *seeds
  preferences:
    greeting: "NAME:"
    sign_off: "Onwards,\nPS"
    includes: Our changelog has the latest on every release.
    most_sentences: 1
    never: exclamation marks
  mails:
    - from: Mark Ellis <mark@example.org>
      subject: CSV export
      body: Can we export stock levels as CSV? I cannot find the button.
      answer: It is under Reports, then Export.
    - from: Joy Wambui <joy@example.org>
      subject: Charity discount
      body: We are a food bank. Do you offer a discount?
      answer: Charities pay half.
    - from: Nils Ek <nils@example.org>
      subject: Data location
      body: In which country is our data stored?
      answer: It is stored in Ireland.
    - from: Bea Santos <bea@example.org>
      subject: Case study
      body: May we mention your product in our annual report?
      answer: They may mention it.
    - from: Alan Roth <alan@example.org>
      subject: More seats
      body: We have hired four people. Can we add seats in the middle of the year?
      answer: Seats can be added at any time, pro rata.
  new_mails:
    - from: Gwen Parry <gwen@example.org>
      subject: Barcode scanners
      body: Do Bluetooth scanners work with the phone app?
      answer: Bluetooth scanners work.
    - from: Hari Nair <hari@example.org>
      subject: Slow dashboard
      body: The dashboard took a minute to load this morning. Is that known?
      answer: It was a fault and is fixed.
    - from: Tess Moran <tess@example.org>
      subject: Cancelling
      body: If we cancel, can we still get at our old records?
      answer: Records stay readable for ninety days.
    - from: Igor Banik <igor@example.org>
      subject: Polish version
      body: Is a Polish translation planned?
      answer: Polish is planned for autumn.

- id: librarian
  name: Walter
  email: walter@example.com
  background: Walter manages a town library.
  <<: *seeds
  preferences:
    greeting: Good day NAME,
    sign_off: "Happy reading,\nWalter at the front desk"
    includes: Renewals are free at the kiosk by the door.
    most_sentences: 2
    never: thanks
  mails:
    - from: Edna Shaw <edna@example.org>
      subject: Lost card
      body: I have lost my library card. How do I get another?
      answer: She should bring proof of address.
    - from: Milo Ferreira <milo@example.org>
      subject: Donating books
      body: Would you like three boxes of detective novels?
      answer: The library will take them.
    - from: Asha Rao <asha@example.org>
      subject: Large print
      body: Do you have any gardening books in large print?
      answer: There are nine, on the ground floor.
    - from: Ken Doyle <ken@example.org>
      subject: Water damage
      body: I dropped one of your books in the bath. What do I owe?
      answer: The fee is eight pounds.
    - from: Lotte Smit <lotte@example.org>
      subject: Poster
      body: May our choir put a poster on your notice board?
      answer: One poster is fine.
  new_mails:
    - from: Femi Ojo <femi@example.org>
      subject: Old newspapers
      body: Do you keep the local paper from the 1970s?
      answer: It is on microfilm upstairs.
    - from: June Park <june@example.org>
      subject: Volunteering
      body: My son is fifteen. Can he volunteer with you?
      answer: Volunteers may start at fourteen.
    - from: Ravi Shah <ravi@example.org>
      subject: Printing
      body: Can I print in colour from my phone there?
      answer: Colour printing from phones works.
    - from: Cora Lynch <cora@example.org>
      subject: Another branch
      body: Can I return your books at the branch by the station?
      answer: Any branch takes returns.

- id: photographer
  name: Ines
  email: ines@example.com
  background: Ines photographs weddings and families.
  <<: *seeds
  preferences:
    greeting: Hey hey NAME,
    sign_off: "Stay golden,\nInes x"
    includes: Galleries stay online for ninety days.
    most_sentences: 3
    never: invitations to get in touch
  mails:
    - from: Beth Carr <beth@example.org>
      subject: Black and white
      body: Could we have a few of the portraits in black and white too?
      answer: She will convert ten of their choice.
    - from: Dev Patel <dev@example.org>
      subject: Raw files
      body: Do you hand over the raw files?
      answer: Only edited pictures are delivered.
    - from: Anna Kruse <anna@example.org>
      subject: Album cover
      body: Is the linen album cover available in dark blue?
      answer: Dark blue is available.
    - from: Luis Vega <luis@example.org>
      subject: Password
      body: My parents cannot open the gallery. Does it need a password?
      answer: The password is on the invoice.
    - from: Mae Wong <mae@example.org>
      subject: Posting online
      body: Please could you leave our children off your website?
      answer: No pictures of the children will be posted.
  new_mails:
    - from: Rob Tierney <rob@example.org>
      subject: If it rains
      body: What happens to our outdoor shoot if it rains?
      answer: It moves to the studio at no cost.
    - from: Sofia Marin <sofia@example.org>
      subject: Gift voucher
      body: Do you sell vouchers? I would like one for my sister.
      answer: Vouchers are sold and last a year.
    - from: Jack Obi <jack@example.org>
      subject: Big print
      body: Is the picture on the pier sharp enough for a print a metre wide?
      answer: It is sharp enough.
    - from: Elle Dubois <elle@example.org>
      subject: What to wear
      body: Are there colours we should avoid wearing?
      answer: They should avoid neon and fine stripes.

- id: builder
  name: Tomas
  email: tomas@example.com
  background: Tomas runs a joinery workshop.
  <<: *seeds
  preferences:
    greeting: Right NAME,
    sign_off: "Cheers now,\nTomas (workshop)"
    includes: Quotes hold for thirty days.
    most_sentences: 2
    never: exclamation marks
  mails:
    - from: Helen Boyd <helen@example.org>
      subject: Oak or ash
      body: Would ash be cheaper than oak for our shelves?
      answer: Ash is about a fifth cheaper.
    - from: Yusuf Demir <yusuf@example.org>
      subject: Sticking door
      body: The door you hung has begun to stick. Is that normal?
      answer: It is the damp, and he will ease it for free.
    - from: Kate Lowe <kate@example.org>
      subject: Oil for the worktop
      body: Which oil should I use on the new worktop?
      answer: Hard wax oil, twice a year.
    - from: Piet Jansen <piet@example.org>
      subject: Deposit
      body: How much do you need up front for the wardrobe?
      answer: A third up front.
    - from: Nina Ross <nina@example.org>
      subject: Offcuts
      body: Could our school have your offcuts for craft lessons?
      answer: The school can have two sacks.
  new_mails:
    - from: Alec Munro <alec@example.org>
      subject: Sash windows
      body: Do you repair sash windows, or only make new ones?
      answer: He repairs them too.
    - from: Dora Kiss <dora@example.org>
      subject: A longer table
      body: Is it too late to make the table twenty centimetres longer?
      answer: It is not too late.
    - from: Emil Strand <emil@example.org>
      subject: Apprentice
      body: Are you taking on an apprentice this year?
      answer: Not this year.
    - from: Faye Quinn <faye@example.org>
      subject: Old cupboards
      body: Will you take the old cupboards away when you fit the new ones?
      answer: Removal is included.

- id: editor
  name: Colette
  email: colette@example.com
  background: Colette edits a quarterly food magazine.
  <<: *seeds
  preferences:
    greeting: My dear NAME,
    sign_off: "Ever yours,\nColette B."
    includes: House style is in the contributors' guide.
    most_sentences: 2
    never: thanks
  mails:
    - from: Ian Webb <ian@example.org>
      subject: Over length
      body: My piece on eels is four hundred words over. Can you live with that?
      answer: It must be cut to length.
    - from: Suki Lam <suki@example.org>
      subject: Pitch on quinces
      body: Would you like an essay on the return of the quince?
      answer: She wants it for the autumn issue.
    - from: Max Adler <max@example.org>
      subject: Fee
      body: I have not been paid for the winter column. Could you chase it?
      answer: Accounts will pay this week.
    - from: Opal Reed <opal@example.org>
      subject: Pen name
      body: May I publish the restaurant piece under a pen name?
      answer: A pen name is fine.
    - from: Gil Navarro <gil@example.org>
      subject: Photographs
      body: Should I supply my own photographs?
      answer: The magazine sends a photographer.
  new_mails:
    - from: Thea Moss <thea@example.org>
      subject: Reprint
      body: An anthology wants my article on salt. Do I need your permission?
      answer: She may reprint it with a credit.
    - from: Uri Katz <uri@example.org>
      subject: Wrong oven temperature
      body: My recipe was printed with the wrong temperature. Can you run a correction?
      answer: A correction will run in the next issue.
    - from: Vera Holm <vera@example.org>
      subject: Extra copies
      body: Could I have five more copies of the spring issue?
      answer: Five copies will be posted.
    - from: Wes Cobb <wes@example.org>
      subject: Expenses
      body: Will you cover the train fare for the cider story?
      answer: A standard fare is covered.

- id: coach
  name: Kwame
  email: kwame@example.com
  background: Kwame coaches a youth athletics club.
  <<: *seeds
  preferences:
    greeting: Good to hear from you NAME,
    sign_off: "Keep moving,\nCoach K"
    includes: Water bottles are a must at every session.
    most_sentences: 2
    never: invitations to get in touch
  mails:
    - from: Jill Harper <jill@example.org>
      subject: Spikes
      body: Does Ella need spikes in her first season?
      answer: Trainers are enough for now.
    - from: Arun Das <arun@example.org>
      subject: Asthma
      body: Nikhil has mild asthma. Can he still join the distance group?
      answer: He can, with his inhaler at the track.
    - from: Moira Kerr <moira@example.org>
      subject: Fees for two
      body: Is there a reduction for a second child?
      answer: The second child pays half.
    - from: Stan Wojcik <stan@example.org>
      subject: Lost jacket
      body: Has anyone handed in a red jacket with Kuba's name in it?
      answer: It is in the clubhouse.
    - from: Lara Nunez <lara@example.org>
      subject: Helping out
      body: I used to throw the javelin. Could you use another helper?
      answer: Yes, after a background check.
  new_mails:
    - from: Neil Frost <neil@example.org>
      subject: Club vest
      body: Where do we buy the club vest?
      answer: Vests are sold at the clubhouse.
    - from: Oona Byrne <oona@example.org>
      subject: Trying long jump
      body: Could Sean try the long jump as well as sprints?
      answer: He can do both.
    - from: Petra Sol <petra@example.org>
      subject: Results
      body: Where can I find the times from the county races?
      answer: They are on the notice board.
    - from: Quin Adams <quin@example.org>
      subject: Watching
      body: Are parents allowed to stay and watch?
      answer: Parents may watch from the stand.

- id: translator
  name: Hanne
  email: hanne@example.com
  background: Hanne translates legal documents from Danish.
  <<: *seeds
  preferences:
    greeting: Greetings NAME,
    sign_off: "Med venlig hilsen,\nHanne Friis"
    includes: All documents are handled in confidence.
    most_sentences: 1
    never: thanks
  mails:
    - from: Rosa Bell <rosa@example.org>
      subject: Birth certificate
      body: Can you certify a translation of a birth certificate?
      answer: She can certify it.
    - from: Seth Long <seth@example.org>
      subject: Your rate
      body: Do you charge by the word or by the page?
      answer: She charges by the word.
    - from: Tina Maas <tina@example.org>
      subject: Scans
      body: Is a phone scan good enough, or do you need the original?
      answer: A clear scan is enough.
    - from: Ugo Conti <ugo@example.org>
      subject: Swedish
      body: Could you also take on a contract in Swedish?
      answer: She only works from Danish.
    - from: Val Hardy <val@example.org>
      subject: Misspelt name
      body: My surname is misspelt on page two. Could you correct it?
      answer: A corrected copy will follow today.
  new_mails:
    - from: Wyn Evans <wyn@example.org>
      subject: Paper copy
      body: The court wants a stamped paper copy. Can you post one?
      answer: A stamped copy will be posted.
    - from: Xia Chen <xia@example.org>
      subject: Glossary
      body: Would you use our company's glossary for the lease?
      answer: She will follow the glossary.
    - from: Yara Saleh <yara@example.org>
      subject: Paying in euros
      body: May we pay your invoice in euros?
      answer: Euros are accepted.
    - from: Zed Palmer <zed@example.org>
      subject: Handwriting
      body: Can you work from a handwritten will of 1950?
      answer: Yes, if it is legible.

- id: innkeeper
  name: Rosalind
  email: rosalind@example.com
  background: Rosalind keeps a guest house by the sea.
  <<: *seeds
  preferences:
    greeting: Ahoy NAME,
    sign_off: "Fair winds,\nRosalind of Gull House"
    includes: Breakfast is served in the boat room.
    most_sentences: 3
    never: exclamation marks
  mails:
    - from: Adam Firth <adam@example.org>
      subject: Parking
      body: Is there parking at the house?
      answer: There are four free spaces behind it.
    - from: Bina Joshi <bina@example.org>
      subject: Gluten
      body: Can you do a breakfast without gluten?
      answer: Gluten-free bread is always in.
    - from: Cal Murphy <cal@example.org>
      subject: Left a charger
      body: I think I left a charger in room three. Did it turn up?
      answer: It was found and will be posted.
    - from: Dee Walsh <dee@example.org>
      subject: Stairs
      body: My father cannot manage stairs. Have you a room on the ground floor?
      answer: Room one is on the ground floor.
    - from: Eli Stern <eli@example.org>
      subject: Our spaniel
      body: May we bring a well-behaved spaniel?
      answer: Dogs are welcome.
  new_mails:
    - from: Fran Ito <fran@example.org>
      subject: Cot
      body: Do you have a cot for a baby of ten months?
      answer: A cot is free of charge.
    - from: Gus Lund <gus@example.org>
      subject: Luggage
      body: Could we leave our bags with you after checking out?
      answer: Bags can stay in the hall.
    - from: Hope Diaz <hope@example.org>
      subject: Receipt
      body: Could you make out the receipt to my employer?
      answer: A new receipt will be sent.
    - from: Ike Bello <ike@example.org>
      subject: Wetsuits
      body: Is there somewhere to dry wetsuits?
      answer: There is a drying room in the yard.
