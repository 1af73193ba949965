# Keeps memory in each kind of variable, and lets go of one when told its name.
use strict;
use warnings;
use feature 'state';
use Scalar::Util 'weaken';
$| = 1;

sub text { my $text = ''; $text .= 'secret-value' for 1 .. $_[0] / 12; return $text }

package Cache { our %pages }
package Session { sub new { bless {id => $_[1], cart => [1 .. 8], note => main::text(120)}, $_[0] } }

our @log;
our %scratch;
my %sessions;
my $template = text(1_800_000);
our @copies = ($template) x 20;
our @observers;

sub find_session { $sessions{$_[0]} }
sub remember { state @seen; @_ ? push @seen, @_ : undef @seen }

sub make_counter {
    my @history = map { text(1200) } 1 .. 1500;
    return sub { undef @history };
}

# Each leaks a parent and its child, unless one of their references is weak.
sub make_family {
    my $parent = bless {notes => text(1200)}, shift;
    $parent->{child} = {parent => $parent};
    weaken $parent->{child}{parent} if shift;
    return $parent;
}

$Cache::pages{"secret-key-$_"} = text(2400) for 1 .. 3000;
push @log, text(600) for 1 .. 8000;
$sessions{"secret-key-$_"} = Session->new($_) for 1 .. 6000;
weaken($observers[@observers] = $_) for values %sessions;
remember(text(1200)) for 1 .. 2000;
$scratch{$_} = text(1200) for 1 .. 600;
our $counter = make_counter();
make_family('Leaked', 0) for 1 .. 1000;
make_family('Freed', 1) for 1 .. 1000;

# A living cycle that only C code holds: the layer of a handle has a reference to this scalar.
our $handle;
sub hide {
    open $handle, '<', \(my $hidden = '') or die;
    $hidden = make_family('Kept', 0);
    return;
}
hide();

sub serve {
    my @batch = map { text(1200) } 1 .. 1200;
    local %scratch;
    my %actions = (
        pages => sub { undef %Cache::pages },
        log => sub { undef @log },
        seen => sub { remember() },
        history => $counter,
        grow => sub { push @log, text(12_000) for 1 .. 1000 },
        prepend => sub {
            our %lists;
            my $list = \$lists{newest};
            $$list = {next => $$list} for 1 .. 20_000;
            print "prepending\n";
            for (1 .. 500_000) {
                $$list = {next => $$list};
                select undef, undef, undef, 0.0002;
            }
        },
        churn => sub {
            print "churning\n";
            for (my $i = 0;; $i++) {
                $Cache::pages{"new-" . $i % 20_000} = make_family('Living', 0);
                my $old = delete $Cache::pages{"new-" . ($i + 10_000) % 20_000};
                delete $old->{child} if $old;
            }
        },
    );
    print "ready\n";
    while (my $line = <STDIN>) {
        chomp $line;
        $actions{$line}->();
        print "done\n";
    }
}

serve();
